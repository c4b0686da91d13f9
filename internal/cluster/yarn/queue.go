package yarn

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"drey/internal/hadoop"
)

// queue is a queue of the capacity scheduler.
type queue struct {
	Name     string        `json:"queueName"`
	State    string        `json:"state"`
	MaxSize  containerSize `json:"maximumAllocation"`
	Children struct {
		Queue jsonList[queue] `json:"queue"`
	} `json:"queues"`
	// Hadoop has two fields for a queue that creates child queues on demand.
	AutoCreates  bool   `json:"autoCreateChildQueueEnabled"`
	AutoCreation string `json:"autoCreationEligibility"`
	// IsPreemptionDisabled is true for every queue of a cluster without preemption.
	IsPreemptionDisabled *bool `json:"preemptionDisabled"`
	// The percentages are of the cluster's default partition.
	GuaranteedPercent float64 `json:"absoluteCapacity"`
	MaxPercent        float64 `json:"absoluteMaxCapacity"`
	UsedPercent       float64 `json:"absoluteUsedCapacity"`
	// UserLimitFactor times GuaranteedPercent is the most that one user gets. It is -1 for no limit.
	UserLimitFactor float64 `json:"userLimitFactor"`
	DefaultPriority int     `json:"defaultPriority"`
	DefaultLabel    string  `json:"defaultNodeLabelExpression"`
	// ApplicationCount also includes the applications that max-parallel-apps blocks.
	ApplicationCount int `json:"numApplications"`
	ActiveCount      int `json:"numActiveApplications"`
	PendingCount     int `json:"numPendingApplications"`
	Users            struct {
		User jsonList[queueUser] `json:"user"`
	} `json:"users"`
	// Partitions is decoded on demand, so that an invalid percentage in one partition fails no submit.
	Partitions json.RawMessage `json:"capacities"`

	clusterUsedPercent float64
	// parent is nil for the root.
	parent *queue
}

// queueUser holds one user's figures in a queue's default partition.
type queueUser struct {
	Name  string        `json:"username"`
	Used  containerSize `json:"resourcesUsed"`
	Limit containerSize `json:"userResourceLimit"`
}

// isOverUserLimit reports whether the user gets no further container. YARN grants the one that exceeds the limit.
func (q queue) isOverUserLimit(name string) bool {
	return slices.ContainsFunc(q.Users.User, func(user queueUser) bool {
		return user.Name == name && user.Limit.MB > 0 && user.Used.MB > user.Limit.MB
	})
}

// selectPartition returns q with the percentages of the nodes that have label, or false if they are unknown.
func (q queue) selectPartition(label string) (queue, bool) {
	if label == "" {
		return q, q.MaxPercent > 0
	}
	var capacities struct {
		Partitions jsonList[struct {
			Label string `json:"partitionName"`
			queue
		}] `json:"queueCapacitiesByPartition"`
	}
	_ = json.Unmarshal(q.Partitions, &capacities) // Percentages that are not decoded are unknown.
	for _, partition := range capacities.Partitions {
		if partition.Label == label {
			q.GuaranteedPercent, q.MaxPercent, q.UsedPercent = partition.GuaranteedPercent, partition.MaxPercent, partition.UsedPercent
			q.clusterUsedPercent = 0
			return q, q.MaxPercent > 0
		}
	}
	return q, false
}

// canDouble reports whether an application that uses applicationPercent of the cluster could get as much again.
func (q queue) canDouble(applicationPercent float64) bool {
	exceedsUserLimit := q.UserLimitFactor > 0 && 2*applicationPercent > q.UserLimitFactor*q.GuaranteedPercent
	return !exceedsUserLimit && applicationPercent <= min(q.MaxPercent-q.UsedPercent, 100-q.clusterUsedPercent)
}

func (q queue) walkTree(parent string, visit func(path string, q queue)) {
	visit(parent+q.Name, q)
	for _, child := range q.Children.Queue {
		child.parent = &q
		child.walkTree(parent+q.Name+".", visit)
	}
}

// unusableQueueError describes a queue that accepts no application. YARN's placement rules may still choose another.
type unusableQueueError struct{ error }

// findQueue fails for a queue that cannot accept an application. It returns the zero queue if only a submit can determine
// that: when YARN chooses the queue, may create it on demand, or has another scheduler.
func (p *Provider) findQueue(ctx context.Context, name string) (queue, error) {
	if name == "" {
		return queue{}, nil
	}
	var scheduler struct {
		Root struct {
			Type               string  `json:"type"`
			ClusterUsedPercent float64 `json:"usedCapacity"`
			queue
		} `json:"schedulerInfo"`
	}
	err := p.resourceManager.callJSON(ctx, hadoop.Request{Path: "/scheduler"}, "scheduler", &scheduler)
	if err != nil || scheduler.Root.Type != "capacityScheduler" {
		return queue{}, err
	}
	var found queue
	var leaves []string
	onDemand := false
	scheduler.Root.walkTree("", func(path string, q queue) {
		isEligible := q.AutoCreation != "" && q.AutoCreation != "off"
		onDemand = onDemand || q.AutoCreates || isEligible
		if len(q.Children.Queue) == 0 {
			leaves = append(leaves, strings.TrimPrefix(path, "root."))
			if strings.HasSuffix("."+path, "."+name) {
				found = q
			}
		}
	})
	switch {
	case found.Name == "" && !onDemand:
		return queue{}, unusableQueueError{fmt.Errorf("YARN has no queue %q that accepts applications: set queue: to one of %.500s",
			name, strings.Join(leaves, ", "))}
	case found.Name != "" && found.State != "RUNNING":
		return queue{}, unusableQueueError{fmt.Errorf("YARN's queue %q is %s: choose another, or have it started", name, found.State)}
	}
	if found.DefaultLabel == "<DEFAULT_PARTITION>" {
		found.DefaultLabel = ""
	}
	found.clusterUsedPercent = scheduler.Root.ClusterUsedPercent
	return found, nil
}

// checkSizes rejects containers above any of limits. A zero limit is unknown.
func (l launchPlan) checkSizes(limits ...containerSize) error {
	for _, limit := range limits {
		for _, required := range []struct {
			containerSize
			process, memoryKey, coresKey string
		}{
			{l.jobManagerSize, "JobManager", "jobmanager.memory.process.size", "yarn.appmaster.vcores"},
			{l.taskManagerSize, "TaskManager", "taskmanager.memory.process.size", "yarn.containers.vcores (by default the number of slots)"},
		} {
			if limit.MB > 0 && required.MB > limit.MB {
				return fmt.Errorf("the %s needs a container of %d MB and YARN allows %d MB: lower %s, or raise "+
					"yarn.scheduler.maximum-allocation-mb", required.process, required.MB, limit.MB, required.memoryKey)
			}
			if limit.Cores > 0 && required.Cores > limit.Cores {
				return fmt.Errorf("the %s needs a container of %d cores and YARN allows %d: lower %s, or raise "+
					"yarn.scheduler.maximum-allocation-vcores", required.process, required.Cores, limit.Cores, required.coresKey)
			}
		}
	}
	return nil
}
