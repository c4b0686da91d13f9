// Package remote provides a session that drey does not start. It uses only Flink's REST API.
package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"drey/internal/access"
	"drey/internal/cluster"
	"drey/internal/flink/rest"
)

var errNotOwned = errors.New("drey neither starts nor terminates a remote cluster")

// Provider implements cluster.Provider.
type Provider struct {
	// Connect returns a client of an instance's REST API.
	Connect func(cluster.Instance) *rest.Client
}

func newInstance(spec cluster.Spec) cluster.Instance {
	return cluster.Instance{Cluster: spec.Name, Type: cluster.Remote, Mode: cluster.Session, URL: strings.TrimRight(spec.URL, "/")}
}

// Reserve returns the session's address.
func (Provider) Reserve(_ context.Context, request cluster.Request) (cluster.Instance, error) {
	return newInstance(request.Spec), nil
}

// Start fails. It is never called, since GetStatus reports no missing TaskManager.
func (Provider) Start(context.Context, cluster.Instance, cluster.Request) error { return errNotOwned }

// Terminate fails, since drey does not own the session.
func (Provider) Terminate(context.Context, cluster.Instance) error { return errNotOwned }

// CleanUp has nothing to remove.
func (Provider) CleanUp(context.Context) error { return nil }

// GetStatus always returns StateRunning, since the processes cannot be observed.
func (Provider) GetStatus(_ context.Context, instance cluster.Instance) (cluster.Status, error) {
	return cluster.Status{State: cluster.StateRunning, URL: instance.URL}, nil
}

// WaitForExit fails, since the processes cannot be observed.
func (Provider) WaitForExit(context.Context, cluster.Instance) (cluster.Status, error) {
	return cluster.Status{}, errNotOwned
}

// ListInstances returns the session itself.
func (Provider) ListInstances(_ context.Context, spec cluster.Spec) ([]cluster.DiscoveredInstance, error) {
	return []cluster.DiscoveredInstance{{Instance: newInstance(spec), Name: spec.Name}}, nil
}

// Check implements cluster.Provider.
func (p Provider) Check(ctx context.Context, request cluster.Request) []cluster.Finding {
	client := p.Connect(newInstance(request.Spec))
	overview, err := client.GetOverview(ctx)
	if err != nil {
		if !errors.Is(err, access.ErrDenied) {
			err = fmt.Errorf("%w; check the cluster's url, and that it runs", err)
		}
		return []cluster.Finding{cluster.NewFinding("session", "", err)}
	}
	_, jarsErr := client.ListJars(ctx)
	_, jobManagerErr := client.GetJobManagerID(ctx)
	detail := fmt.Sprintf("Flink %s at %s, with %d of %d slots free", overview.Version, request.URL, overview.FreeSlots, overview.Slots)
	return []cluster.Finding{cluster.NewFinding("session", detail, errors.Join(overview.Version.CheckSupported(), jarsErr, jobManagerErr))}
}

// ListLogs lists the logs that the session's live processes serve.
func (p Provider) ListLogs(ctx context.Context, instance cluster.Instance) ([]cluster.Log, error) {
	client := p.Connect(instance)
	servedLogs, err := client.ListLogs(ctx)
	if err != nil {
		return nil, err
	}
	var logs []cluster.Log
	for _, log := range servedLogs {
		// Processes that share a log directory each list all of it, rolled files included.
		isCurrent := strings.HasSuffix(log.Name, ".log") || strings.HasSuffix(log.Name, ".out")
		if !isCurrent || slices.ContainsFunc(logs, func(l cluster.Log) bool { return l.Name == log.Name && l.Size == log.Size }) {
			continue
		}
		open := func(ctx context.Context, offset int64) (io.ReadCloser, error) {
			content, err := client.OpenLog(ctx, log)
			if err != nil {
				return nil, err
			}
			if _, err := io.CopyN(io.Discard, content, offset); err != nil && !errors.Is(err, io.EOF) {
				return nil, errors.Join(err, content.Close())
			}
			return content, nil
		}
		logs = append(logs, cluster.Log{Name: log.Name, Location: instance.URL + log.Path, Size: log.Size, Open: open})
	}
	return logs, nil
}
