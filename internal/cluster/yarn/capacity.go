package yarn

import (
	"context"
	"net/url"
	"slices"
	"strconv"
	"time"

	"drey/internal/hadoop"
	"drey/internal/lazyregexp"
)

// minMasterMB stands in for an application master's size where the scheduler does not report it.
const minMasterMB = 1024

// allocationTimeout exceeds the usual wait for a container, which is one heartbeat of a node.
const allocationTimeout = 2 * time.Second

// queueLimitPattern matches the diagnostics of an application master that a limit of its queue or its user blocks.
var queueLimitPattern = lazyregexp.New(`AM resource limit exceeded|maximum AM resource|User capacity has reached|parents maximum resource|limit of runnable applications`)

// fairRequestPattern matches the application master's size in the fair scheduler's diagnostics, its only report of that size.
var fairRequestPattern = lazyregexp.New(`Resource request: <memory:(\d+), vCores:(\d+)`)

// containerRequest describes containers that an application waits for.
type containerRequest struct {
	Size  containerSize `json:"capability"`
	Label string        `json:"nodeLabelExpression"`
	Count int           `json:"numContainers"`
}

type nodeCapacity struct {
	UsedMB         int64    `json:"usedMemoryMB"`
	AvailableMB    int64    `json:"availMemoryMB"`
	AvailableCores int      `json:"availableVirtualCores"`
	Labels         []string `json:"nodeLabels"`
}

// isQueueFull reports whether YARN's figures show that the waiting application master of app does not fit. A wait alone
// does not: the scheduler pauses after a failover, and preemption takes time. It returns false if a request fails.
func (p *Provider) isQueueFull(ctx context.Context, app application) bool {
	if queueLimitPattern().MatchString(app.Diagnostics) {
		return true
	}
	queue, nodes, err := p.fetchCapacity(ctx, app.Queue)
	// An application that max-parallel-apps blocks has no diagnostics.
	isNotRunnable := app.Diagnostics == "" && queue.ApplicationCount > queue.ActiveCount+queue.PendingCount
	return err == nil && (isNotRunnable || lacksCapacity(getMasterRequest(app), queue, nodes))
}

// isTaskManagerBlocked reports whether YARN's figures show that a container which the application cluster app has
// requested does not fit. It makes no request until app has waited for allocationTimeout, and returns false if one fails.
func (p *Provider) isTaskManagerBlocked(ctx context.Context, app application) bool {
	if isSession := parseTags(app.Tags).run == ""; isSession || app.getPendingMB() == 0 {
		p.pendingSince.Delete(app.ID)
		return false
	}
	if since, _ := p.pendingSince.LoadOrStore(app.ID, time.Now()); time.Since(since.(time.Time)) < allocationTimeout {
		return false
	}
	var pending struct{ ResourceRequests jsonList[containerRequest] }
	if p.resourceManager.callJSON(ctx, hadoop.Request{Path: "/apps/" + app.ID}, "app", &pending) != nil {
		return false
	}
	queue, nodes, err := p.fetchCapacity(ctx, app.Queue)
	return err == nil && slices.ContainsFunc(pending.ResourceRequests, func(request containerRequest) bool {
		request.Size.Cores = 0 // By default the capacity scheduler counts only memory.
		isOverUserLimit := request.Label == "" && queue.isOverUserLimit(app.User)
		return request.Count > 0 && (isOverUserLimit || lacksCapacity(request, queue, nodes))
	})
}

func (p *Provider) fetchCapacity(ctx context.Context, queueName string) (queue, []nodeCapacity, error) {
	var nodes struct{ Node jsonList[nodeCapacity] }
	request := hadoop.Request{Path: "/nodes", Query: url.Values{"states": {"RUNNING"}}}
	if err := p.resourceManager.callJSON(ctx, request, "nodes", &nodes); err != nil {
		return queue{}, nil, err
	}
	found, err := p.findQueue(ctx, queueName)
	return found, nodes.Node, err
}

// getMasterRequest returns 0 cores unless the scheduler is known to count them.
func getMasterRequest(app application) containerRequest {
	request := containerRequest{Size: containerSize{MB: max(minMasterMB, app.getPendingMB())}, Label: app.NodeLabel, Count: 1}
	if match := fairRequestPattern().FindStringSubmatch(app.Diagnostics); match != nil {
		request.Size.MB, _ = strconv.ParseInt(match[1], 10, 64)
		request.Size.Cores, _ = strconv.Atoi(match[2])
	}
	return request
}

func (a application) getPendingMB() (megabytes int64) {
	for _, partition := range a.Usage.Partitions {
		megabytes = max(megabytes, partition.Pending.MB)
	}
	return megabytes
}

// lacksCapacity reports whether one container of request exceeds the capacity of q, or of all nodes.
func lacksCapacity(request containerRequest, q queue, nodes []nodeCapacity) bool {
	var totalMB int64
	areNodesFull := true
	for _, node := range nodes {
		isUnlabelled := request.Label == "" && len(node.Labels) == 0
		if isUnlabelled || slices.Contains(node.Labels, request.Label) {
			totalMB += node.UsedMB + node.AvailableMB
			if node.AvailableMB >= request.Size.MB && max(node.AvailableCores, 0) >= request.Size.Cores {
				areNodesFull = false
			}
		}
	}
	q, hasPercentages := q.selectPartition(request.Label)
	switch {
	case totalMB == 0:
		return false // The nodes have yet to register.
	case !hasPercentages:
		return areNodesFull
	}
	containerPercent := 100 * float64(request.Size.MB) / float64(totalMB)
	requiredPercent := q.UsedPercent + containerPercent
	awaitsPreemption := q.IsPreemptionDisabled != nil && !*q.IsPreemptionDisabled && requiredPercent <= q.GuaranteedPercent
	isUsedByOthers := areNodesFull || q.clusterUsedPercent >= 100 || q.isAncestorFull(request.Label, containerPercent)
	return requiredPercent > q.MaxPercent || isUsedByOthers && !awaitsPreemption
}

// isAncestorFull reports whether addedPercent more of label's partition would exceed the maximum of a queue above q.
func (q queue) isAncestorFull(label string, addedPercent float64) bool {
	for ancestor := q.parent; ancestor != nil; ancestor = ancestor.parent {
		if limits, ok := ancestor.selectPartition(label); ok && limits.UsedPercent+addedPercent > limits.MaxPercent {
			return true
		}
	}
	return false
}
