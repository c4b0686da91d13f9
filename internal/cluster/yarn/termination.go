package yarn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/hadoop"
	"drey/internal/lazyregexp"
)

// The ResourceManager reports an application as terminated before its nodes have stopped the containers, so drey asks the
// nodes.
const (
	// orphanTimeout is how long a TaskManager that no node kills can run without its JobManager: Flink's heartbeat timeout
	// of 50 seconds, and a margin.
	orphanTimeout          = 90 * time.Second
	nodeRequestTimeout     = 2 * time.Second
	nodeRequestConcurrency = 64
)

// applicationNode is the key of Provider.exitedNodes.
type applicationNode struct{ application, node string }

// masterLostPattern matches the diagnostics of an application master whose exit YARN has not observed.
var masterLostPattern = lazyregexp.New(`\*lost\* node|exitCode: -100\b|ApplicationMaster for attempt \S+ timed out`)

func (p *Provider) getTerminatedStatus(ctx context.Context, app application) (cluster.Status, error) {
	status := cluster.Status{State: cluster.StateLost, Detail: describeOutcome(app)}
	if masterLostPattern().MatchString(app.Diagnostics) {
		return status, nil
	}
	masters, err := p.resourceManager.listMasterContainers(ctx, app.ID)
	if err != nil {
		return cluster.Status{}, err
	}
	if len(masters) == 0 {
		status.State = cluster.StateTerminated
		return status, nil
	}
	switch lostNode, err := p.findLostNode(ctx, masters[1:]); {
	case err != nil:
		return cluster.Status{}, err
	case lostNode != "":
		status.Detail += "; YARN has lost the node of an earlier JobManager, " + lostNode
		return status, nil
	}
	// In any other state the application master has exited, or has unregistered itself.
	if app.State == "KILLED" {
		switch hasExited, err := p.hasMasterExited(ctx, app.ID, masters[0]); {
		case ctx.Err() != nil:
			return cluster.Status{}, ctx.Err()
		case err != nil:
			status.Detail += fmt.Sprintf("; the exit of its JobManager is not confirmed: %v", err)
			return status, nil
		case !hasExited:
			status.State = cluster.StateTerminating
			return status, nil
		}
	}
	status.State = cluster.StateTerminated
	if app.observedAt.Sub(time.UnixMilli(app.FinishedMillis)) > orphanTimeout {
		return status, nil
	}
	switch hasExited, err := p.haveTaskManagersExited(ctx, app.ID); {
	case err != nil:
		return cluster.Status{}, err
	case !hasExited:
		status.State = cluster.StateTerminating
	case parseTags(app.Tags).project == "":
		time.Sleep(p.getKillDelay())
	}
	return status, nil
}

// findLostNode returns a node of masters that YARN no longer lists. The JobManager there may still be the leader.
func (p *Provider) findLostNode(ctx context.Context, masters []container) (string, error) {
	if len(masters) == 0 {
		return "", nil
	}
	nodes, err := p.resourceManager.listNodes(ctx)
	for _, master := range masters {
		if !slices.ContainsFunc(nodes, func(n node) bool { return n.Address == master.getNodeAddress() }) {
			return master.getNodeAddress(), err
		}
	}
	return "", err
}

// getKillDelay is how long a JVM that Flink's own client started can outlive its container, whose shell exits at once.
func (p *Provider) getKillDelay() time.Duration {
	delay, _ := time.ParseDuration(p.conf.Get("yarn.nodemanager.sleep-delay-before-sigkill.ms") + "ms")
	return max(delay, 250*time.Millisecond) + pollInterval
}

func (p *Provider) hasMasterExited(ctx context.Context, id string, master container) (bool, error) {
	var info struct {
		StartedMillis int64 `json:"nmStartupTime"`
	}
	if err := p.callNodeManager(ctx, master.getNodeAddress(), "/info", "nodeInfo", &info); err != nil {
		return false, err
	}
	if info.StartedMillis > master.StartedMillis {
		// A restarted NodeManager has lost track of its containers. One that joined during the attempt is indistinguishable.
		return false, fmt.Errorf("the NodeManager at %s has restarted since the container started", master.getNodeAddress())
	}
	// An empty list of containers would not do: the launch of the master may still be on its way to the node.
	app, err := p.getNodeApplication(ctx, applicationNode{id, master.getNodeAddress()})
	return app.isFinished(), err
}

// haveTaskManagersExited asks every node, since YARN keeps no record of where a terminated application's containers were.
// The masters must have exited: a TaskManager that starts after that gets no task.
func (p *Provider) haveTaskManagersExited(ctx context.Context, id string) (bool, error) {
	nodes, err := p.resourceManager.listNodes(ctx)
	if err != nil {
		return false, err
	}
	err = concurrent.ForEach(ctx, nodeRequestConcurrency, nodes, func(n node) error {
		key := applicationNode{id, n.Address}
		if _, isKnown := p.exitedNodes.Load(key); !isKnown {
			if app, err := p.getNodeApplication(ctx, key); err != nil || !app.hasNoContainers() {
				return errMayBeRunning // An unreachable node counts as such until orphanTimeout has passed.
			}
			p.exitedNodes.Store(key, true)
		}
		return nil
	})
	if err != nil {
		return false, nil //nolint:nilerr // The caller polls again.
	}
	for _, node := range nodes {
		p.exitedNodes.Delete(applicationNode{id, node.Address})
	}
	return true, nil
}

var errMayBeRunning = errors.New("a container may still run")

// nodeApplication is a NodeManager's view of an application.
type nodeApplication struct {
	State string `json:"state"`
	// ContainerIDs is absent, one id or a list. It has each container from its localization until its process has exited.
	ContainerIDs json.RawMessage `json:"containerids"`
}

func (a nodeApplication) isFinished() bool {
	return a.State == "APPLICATION_RESOURCES_CLEANINGUP" || a.State == "FINISHED"
}

// hasNoContainers can be true a heartbeat before isFinished. Before RUNNING, a restarted node may not have recovered its
// containers yet.
func (a nodeApplication) hasNoContainers() bool {
	isEmpty := len(a.ContainerIDs) == 0 || string(a.ContainerIDs) == "[]"
	return a.isFinished() || a.State == "RUNNING" && isEmpty
}

// getNodeApplication returns an application that the node does not know as finished.
func (p *Provider) getNodeApplication(ctx context.Context, key applicationNode) (app nodeApplication, err error) {
	if err = p.callNodeManager(ctx, key.node, "/apps/"+key.application, "app", &app); hadoop.IsNotFound(err) {
		return nodeApplication{State: "FINISHED"}, nil
	}
	return app, err
}

func (p *Provider) callNodeManager(ctx context.Context, address, path, field string, target any) error {
	node, err := p.conf.NodeManager(address)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, nodeRequestTimeout)
	defer cancel()
	return node.Call(ctx, hadoop.Request{Path: "/ws/v1/node" + path}, field, target)
}
