package local

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"drey/internal/access"
	"drey/internal/cluster"
	"drey/internal/concurrent"
)

func (p *Provider) reserveSession(ctx context.Context, request cluster.Request) (cluster.Instance, error) {
	instance, err := p.findOrStartSession(ctx, request)
	if err != nil {
		return cluster.Instance{}, err
	}
	var status cluster.Status
	startContext, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	err = concurrent.WaitUntil(startContext, pollInterval, func() (_ bool, err error) {
		if status, err = p.GetStatus(startContext, instance); err != nil {
			return false, err
		}
		if instance.URL = status.URL; status.State != cluster.StateRunning {
			return true, nil
		}
		// The JobManager serves this endpoint only once it accepts jobs.
		if _, err = p.Connect(instance).GetOverview(startContext); errors.Is(err, access.ErrDenied) {
			return false, err
		}
		return err == nil, nil
	})
	logs := clusterDirectory(instance.Dir).joinPath(logDir)
	if err != nil {
		return cluster.Instance{}, fmt.Errorf("the local session %s does not respond (its logs are in %s): %w", request.Name, logs, err)
	}
	if status.State != cluster.StateRunning {
		startErr := fmt.Errorf("the local session %s did not start (its logs are in %s): %s", request.Name, logs, status.Detail)
		return cluster.Instance{}, errors.Join(startErr, p.Terminate(ctx, instance))
	}
	return instance, nil
}

// findOrStartSession returns the running instance of the requested session, and starts one if there is none.
func (p *Provider) findOrStartSession(ctx context.Context, request cluster.Request) (cluster.Instance, error) {
	root, err := p.getLocalDirectory()
	if err != nil {
		return cluster.Instance{}, err
	}
	current, err := lockFile(ctx, filepath.Join(root, "sessions", p.getOwner()+"-"+hashSessionSettings(request)))
	if err != nil {
		return cluster.Instance{}, err
	}
	defer current.Close()
	id, err := current.readText()
	if err != nil {
		return cluster.Instance{}, err
	}
	if id != "" && id != request.ReplacedSessionID {
		instance, err := p.newInstance(request.Spec, id)
		if err != nil {
			return cluster.Instance{}, err
		}
		status, err := p.GetStatus(ctx, instance)
		switch {
		case err != nil:
			return cluster.Instance{}, err
		case status.TaskManagerMissing:
			return instance, p.Start(ctx, instance, request)
		case status.State == cluster.StateRunning:
			return instance, nil
		}
		if err := p.Terminate(ctx, instance); err != nil {
			return cluster.Instance{}, err
		}
	}
	instance, err := p.newInstance(request.Spec, newID(request.Name))
	if err != nil {
		return cluster.Instance{}, err
	}
	if err := current.writeText(instance.ID); err != nil {
		return cluster.Instance{}, err
	}
	return instance, p.Start(ctx, instance, request)
}

// hashSessionSettings is equal for requests that one session can serve.
func hashSessionSettings(request cluster.Request) string {
	hash := sha256.New()
	// Unlike JSON, %q formats an empty map and a nil map alike. It also sorts keys.
	fmt.Fprintf(hash, "%q %q %q %q %q", request.Name, request.Runtime.Version, request.Config, request.Env, request.LogFiles)
	fmt.Fprint(hash, request.IdentifyLibraries())
	return fmt.Sprintf("%x", hash.Sum(nil)[:16])
}
