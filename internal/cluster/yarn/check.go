package yarn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"drey/internal/access"
	"drey/internal/cluster"
	"drey/internal/hadoop"
	"drey/internal/storage"
)

// Check implements cluster.Provider. It stops at the first failure that the later checks depend on, and stores nothing.
func (p *Provider) Check(ctx context.Context, request cluster.Request) []cluster.Finding {
	var findings []cluster.Finding
	addFinding := func(subject, detail string, checkErr error) bool {
		findings = append(findings, cluster.NewFinding(subject, detail, checkErr))
		return checkErr == nil
	}
	service, err := p.resourceManager.getService()
	if !addFinding("Hadoop configuration", strings.Join(p.conf.Files, ", "), err) {
		return findings
	}
	if p.conf.UsesKerberos() || p.conf.Login().Keytab != "" {
		login := p.checkLogin()
		if findings = append(findings, login); !login.OK {
			return findings
		}
	}
	info, err := p.resourceManager.getClusterInfo(ctx)
	var reservation newApplicationResponse
	if err == nil {
		reservation, err = p.resourceManager.newApplication(ctx)
	}
	if err != nil && !errors.Is(err, access.ErrDenied) {
		err = fmt.Errorf("%w; check that YARN runs, and yarn.resourcemanager.webapp.address in yarn-site.xml", err)
	}
	if !addFinding("ResourceManager", fmt.Sprintf("Hadoop %s at %s, as %s", info.Version, service.URL(), p.conf.User), err) {
		return findings
	}
	if err := p.checkRequestUser(ctx); err != nil {
		addFinding("application owner", "", err)
	}
	findings = append(findings, checkStandbys(ctx, service)...)
	scheme, authority, _ := storage.Split(p.getFilesDirectory())
	if nameNode, err := p.conf.NameNode(scheme, authority); err == nil && scheme != "" { // The storage check reports an error.
		findings = append(findings, checkStandbys(ctx, nameNode)...)
	}
	addFinding("route to the nodes", "a NodeManager responds", p.checkRoute(ctx))
	if !request.IsOwned() {
		id, err := p.findSession(ctx, request.Spec)
		addFinding("session", id, err)
		return findings
	}
	plan, err := p.planLaunch(ctx, request)
	if !addFinding("launch", fmt.Sprintf("Flink %s from %s", request.Runtime.Version, p.projectDir), err) {
		return findings
	}
	if tokens, err := p.fetchTokens(ctx, plan); tokens != nil || err != nil {
		addFinding("delegation tokens", "HDFS issues them", err)
	}
	queue, err := p.findQueue(ctx, plan.queue)
	addFinding("queue", cmp.Or(plan.queue, "YARN chooses"), err)
	addFinding("container sizes", fmt.Sprintf("JobManager %d MB, TaskManager %d MB", plan.jobManagerSize.MB, plan.taskManagerSize.MB),
		plan.checkSizes(reservation.MaxSize, queue.MaxSize))
	return append(findings, p.checkHighAvailability(ctx, request, plan)...)
}

// checkStandbys verifies that drey can reach every server that could become active.
func checkStandbys(ctx context.Context, service *hadoop.Service) []cluster.Finding {
	roles, err := service.ProbeRoles(ctx)
	if len(roles) < 2 {
		return nil
	}
	if err != nil {
		err = fmt.Errorf("%w; drey could not follow a failover to that server: start it, or correct its web address", err)
	}
	return []cluster.Finding{cluster.NewFinding(service.Name()+" failover", strings.Join(roles, ", "), err)}
}

func (p *Provider) checkRoute(ctx context.Context) error {
	const maxAttempts = 3
	nodes, err := p.resourceManager.listNodes(ctx)
	if err != nil {
		return err
	}
	if len(nodes) == 0 {
		return errors.New("YARN has no live node: start a NodeManager")
	}
	for _, node := range nodes[:min(len(nodes), maxAttempts)] {
		if err = p.callNodeManager(ctx, node.Address, "/info", "nodeInfo", &struct{}{}); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%w; run drey where it can reach the nodes' web ports and Flink's (rest.bind-port takes a range)", err)
}
