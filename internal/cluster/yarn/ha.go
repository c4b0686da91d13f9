package yarn

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/runner"
	"drey/internal/storage"
	"drey/internal/zookeeper"
)

// gateRecovery wraps the high availability service in config, if there is one, with the runner's.
func (p *Provider) gateRecovery(config flink.Config, isSingleHost bool) error {
	ha := config.HighAvailability()
	if !ha.IsEnabled() {
		return nil
	}
	dir := p.resolveHAStorageDirectory(config)
	switch scheme, _, _ := storage.Split(dir); {
	case ha.StorageDir == "":
		return errors.New("high availability is on and has no storage directory: set high-availability.storageDir to a path on hdfs://")
	case scheme == "" && !isSingleHost:
		return fmt.Errorf("a JobManager on another node could not read %s: set high-availability.storageDir to a path on hdfs://", dir)
	case ha.UsesZooKeeper() && ha.Quorum == "":
		return errors.New("high availability is on and has no ZooKeeper quorum: set high-availability.zookeeper.quorum to host:port,host:port")
	}
	config.Delete(flink.HAType)
	config["high-availability.type"], config[runner.HATypeKey] = runner.HAClass, ha.Type
	_, err := parseAttemptPolicy(config)
	return err
}

// resolveHAStorageDirectory qualifies high-availability.storageDir as Flink does.
func (p *Provider) resolveHAStorageDirectory(config flink.Config) string {
	dir := config.HighAvailability().StorageDir
	if fallback := config["fs.default-scheme"]; fallback != "" && strings.HasPrefix(dir, "/") {
		scheme, authority, _ := storage.Split(fallback)
		dir = cmp.Or(scheme, "file") + "://" + authority + dir
	}
	return p.conf.Qualify(dir)
}

func (l launchPlan) isHighlyAvailable() bool { return l.setup.Config[runner.HATypeKey] != "" }

// getHighAvailability returns the user's settings, without the runner's wrapper.
func (l launchPlan) getHighAvailability() flink.HighAvailability {
	userConfig := maps.Clone(l.setup.Config)
	userConfig["high-availability.type"] = userConfig[runner.HATypeKey]
	return userConfig.HighAvailability()
}

// checkHAStorageLocation fails if Flink would write the values of variables into the state directory.
func (p *Provider) checkHAStorageLocation(request cluster.Request) error {
	dir, stateDir := p.resolveHAStorageDirectory(request.Config), storage.Dir(p.projectDir)
	if len(request.VariableValues) == 0 || !request.Config.HighAvailability().IsEnabled() {
		return nil
	}
	if _, isInState := storage.SplitRelative(stateDir, storage.Join(dir, "data")); !isInState {
		return nil
	}
	return fmt.Errorf("high-availability.storageDir is in the state directory %s, and Flink stores each job there with "+
		"the values of its variables unencrypted: set it to a directory outside", stateDir)
}

// checkHighAvailability verifies the prerequisites of a JobManager failover.
func (p *Provider) checkHighAvailability(ctx context.Context, request cluster.Request, l launchPlan) []cluster.Finding {
	if !l.isHighlyAvailable() {
		return nil
	}
	dir := p.resolveHAStorageDirectory(l.setup.Config)
	findings := []cluster.Finding{
		p.checkAttempts(l.getAttemptPolicy()),
		cluster.NewFinding("high availability storage", dir, errors.Join(p.checkHAStorage(ctx, dir), p.checkHAStorageLocation(request))),
	}
	if ha := l.getHighAvailability(); ha.UsesZooKeeper() {
		err := zookeeper.Check(ctx, ha.Quorum)
		if err != nil {
			err = fmt.Errorf("%w; check that it runs, high-availability.zookeeper.quorum, and the route from this machine", err)
		}
		findings = append(findings, cluster.NewFinding("ZooKeeper", ha.Quorum+" responds", err))
	}
	return findings
}

func (p *Provider) checkAttempts(policy attemptPolicy) cluster.Finding {
	limitKey := "yarn.resourcemanager.am.global.max-attempts"
	if p.conf.Get(limitKey) == "" {
		limitKey = "yarn.resourcemanager.am.max-attempts"
	}
	limit, _ := strconv.Atoi(cmp.Or(p.conf.Get(limitKey), "2"))
	count := min(policy.MaxAttempts, max(limit, 1))
	detail := fmt.Sprintf("the application terminates at JobManager failure number %d", count)
	if policy.ValidityMillis > 0 {
		detail += fmt.Sprint(" within ", time.Duration(policy.ValidityMillis)*time.Millisecond)
	}
	var checkErr error
	switch {
	case policy.MaxAttempts == 1:
		checkErr = fmt.Errorf("YARN would start no second JobManager: set %s to 2 or more", attemptsKey)
	case count == 1:
		checkErr = fmt.Errorf("YARN would start no second JobManager: set %s in yarn-site.xml to 2 or more", limitKey)
	case count < policy.MaxAttempts:
		detail += fmt.Sprintf(", since %s allows no more", limitKey)
	}
	return cluster.NewFinding("attempts", detail, checkErr)
}

// checkHAStorage creates and removes a subdirectory of dir, as Flink will.
func (p *Provider) checkHAStorage(ctx context.Context, dir string) error {
	probe := storage.Join(dir, "drey-doctor-"+rand.Text())
	if err := p.store.MkdirAll(ctx, probe); err != nil {
		return fmt.Errorf("%w; let %s write there, or change high-availability.storageDir", err, p.conf.User)
	}
	return p.store.RemoveAll(ctx, probe)
}
