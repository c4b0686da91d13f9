package yarn

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"drey/internal/access"
	"drey/internal/cluster"
	"drey/internal/concurrent"
)

func (p *Provider) reserveSession(ctx context.Context, request cluster.Request) (cluster.Instance, error) {
	dir := p.getClaimDirectory(request)
	for {
		entries, err := p.listIfPresent(ctx, dir)
		if err != nil {
			return cluster.Instance{}, err
		}
		last, err := p.readLastClaim(ctx, dir, entries)
		if err != nil {
			return cluster.Instance{}, err
		}
		current, err := p.resolveClaim(ctx, last, request)
		if err != nil {
			return cluster.Instance{}, err
		}
		isReplaced := current.Application == request.ReplacedSessionID
		if current.Application != "" && (!isReplaced || !p.hasCapacityForSuccessor(ctx, current.Application, request)) {
			return p.waitForSession(ctx, request.Spec, current)
		}
		instance, err := p.reserveApplication(ctx, request)
		if err != nil {
			return cluster.Instance{}, err
		}
		next := sessionClaim{Format: 1, Application: instance.ID, Directory: p.projectDir, Predecessor: current.Application, number: last.number + 1}
		switch err := p.writeClaim(ctx, dir, next); {
		case errors.Is(err, fs.ErrExist):
			continue
		case err != nil:
			return cluster.Instance{}, err
		}
		p.reportProgress(fmt.Sprintf("starting the session %s as %s", request.Name, instance.ID))
		if err := p.submitOnce(ctx, instance, request); err != nil {
			return cluster.Instance{}, err
		}
		return p.waitForSession(ctx, request.Spec, next)
	}
}

func (p *Provider) attachToSession(ctx context.Context, spec cluster.Spec) (cluster.Instance, error) {
	id, err := p.findSession(ctx, spec)
	if err != nil {
		return cluster.Instance{}, err
	}
	return p.waitForSession(ctx, spec, sessionClaim{Application: id})
}

// findSession returns the id of a session that drey did not start.
func (p *Provider) findSession(ctx context.Context, spec cluster.Spec) (string, error) {
	found, err := p.ListInstances(ctx, spec)
	if err != nil {
		return "", err
	}
	var ids []string
	for _, discovered := range found {
		ids = append(ids, discovered.ID)
	}
	switch len(ids) {
	case 0:
		return "", fmt.Errorf("cluster %s: no Flink application on YARN has the name or id %q: "+
			"start the session, or see what runs with `drey list --all`", spec.Name, spec.Application)
	case 1:
		return ids[0], nil
	}
	return "", fmt.Errorf("cluster %s: %q is the name of %s: set application: to one of these ids",
		spec.Name, spec.Application, strings.Join(ids, " and "))
}

// waitForSession returns the claim's session once its JobManager responds, or its predecessor if it cannot start.
func (p *Provider) waitForSession(ctx context.Context, spec cluster.Spec, claim sessionClaim) (cluster.Instance, error) {
	instance := p.newInstance(spec, claim.Application)
	var lastDetail string
	for {
		status, err := p.getUncachedStatus(ctx, instance.ID)
		if err != nil {
			return cluster.Instance{}, err
		}
		if p.shouldKeepPredecessor(ctx, claim, status) {
			p.reportSessionKept(spec.Name, claim.Predecessor, fmt.Sprintf("its successor %s cannot start (%s)", instance.ID, status.Detail))
			if err := p.Terminate(ctx, instance); err != nil {
				return cluster.Instance{}, err
			}
			return p.waitForSession(ctx, spec, sessionClaim{Application: claim.Predecessor})
		}
		switch status.State {
		case cluster.StateRunning:
			instance.URL = status.URL
			if _, err = p.Connect(instance).GetOverview(ctx); err == nil || errors.Is(err, access.ErrDenied) {
				return instance, err
			}
			status.Detail = "waiting for the JobManager to respond at " + status.URL
		case cluster.StatePending:
		default:
			return cluster.Instance{}, errors.Join(fmt.Errorf("the session %s did not start: %s", instance.Cluster, status.Detail),
				p.Terminate(ctx, instance))
		}
		if status.Detail != lastDetail {
			lastDetail = status.Detail
			p.reportProgress(fmt.Sprintf("session %s: %s", instance.Cluster, lastDetail))
		}
		if err := concurrent.Sleep(ctx, pollInterval); err != nil {
			return cluster.Instance{}, fmt.Errorf("session %s (%s): %s: %w", instance.Cluster, instance.ID, lastDetail, err)
		}
	}
}
