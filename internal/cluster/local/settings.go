package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/process"
)

const (
	loopback = "127.0.0.1"

	defaultSlots = 64
	// slotMebibytes is a slot's managed memory. It is off-heap, and allocated only when RocksDB or a sort needs it.
	slotMebibytes    = 128
	minSlotMebibytes = 64
)

// buildConfig merges, in rising precedence: defaults for a local cluster, request.Config, and the isolation settings.
func buildConfig(request cluster.Request, directory clusterDirectory, port int) (flink.Config, error) {
	// Flink 1.18 takes these times only as bare milliseconds.
	config := flink.Config{
		// Both processes start at once, so the TaskManager's first registration attempts fail.
		"cluster.registration.error-delay": "100",
		// A TaskManager's exit is detected after two heartbeats.
		"heartbeat.interval": "1000",
	}
	if request.Mode == cluster.Application {
		// The JobManager exits with its job and does not notify the TaskManager, which exits after these two timeouts.
		config["heartbeat.timeout"] = "15000"
		config["taskmanager.registration.timeout"] = "15 s"
	}
	maps.Copy(config, request.Config)
	maps.Copy(config, buildIsolationConfig(directory, port))
	return config, sizeTaskManager(config, request.Parallelism)
}

// buildIsolationConfig restricts a cluster to the loopback address and its own directory, whatever the user's settings are.
func buildIsolationConfig(directory clusterDirectory, port int) flink.Config {
	rest, rpc, temp := strconv.Itoa(port), strconv.Itoa(port+1), directory.joinPath(tempDir)
	config := flink.Config{
		"rest.port": rest, "rest.bind-port": rest,
		"jobmanager.rpc.port": rpc, "jobmanager.rpc.bind-port": rpc,
		// With high availability, this cluster could recover the jobs of another.
		"high-availability.type": "NONE",
	}
	for value, keys := range map[string][]string{
		loopback: {
			"rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host",
			"taskmanager.host", "taskmanager.bind-host",
		},
		"0": {
			"blob.server.port", "metrics.internal.query-service.port", "taskmanager.collect-sink.port",
			"taskmanager.rpc.port", "taskmanager.rpc.bind-port", "taskmanager.data.port", "taskmanager.data.bind-port",
		},
		temp: {"io.tmp.dirs", "web.tmpdir", "web.upload.dir", "process.jobmanager.working-dir", "process.taskmanager.working-dir"},
	} {
		for _, key := range keys {
			config[key] = value
		}
	}
	return config
}

// sizeTaskManager sets the slots and the memory of the only TaskManager for many jobs, unless config sets them.
func sizeTaskManager(config flink.Config, parallelism int) error {
	hasTotalMemory := process.SetsTotalMemory(config, process.TaskManager)
	slots := defaultSlots
	if text := config[process.SlotsKey]; text != "" {
		if slots, _ = strconv.Atoi(strings.TrimSpace(text)); slots < 1 {
			return fmt.Errorf("%s must be a number above 0, not %q", process.SlotsKey, text)
		}
	} else if hasTotalMemory {
		managed, err := process.ComputeManagedMemory(config)
		if err != nil {
			return err
		}
		// Slots share the managed memory evenly, whether they are used or not.
		if managed > 0 {
			slots = min(max(int(managed>>20)/minSlotMebibytes, 1), defaultSlots)
		}
	}
	slots = max(slots, parallelism)
	config[process.SlotsKey] = strconv.Itoa(slots)
	if hasTotalMemory {
		return nil
	}
	const memory = "taskmanager.memory."
	for name, size := range map[string]string{
		"task.heap.size":     "1g",
		"task.off-heap.size": "256m",
		"jvm-metaspace.size": "1g",
		"managed.size":       fmt.Sprint(max(slots, 4)*slotMebibytes, "m"),
		// Network buffers alone are all allocated at start.
		"network.max": cmp.Or(config[memory+"network.min"], "128m"),
	} {
		config[memory+name] = cmp.Or(config[memory+name], size)
	}
	return nil
}

func formatRESTURL(port int, config flink.Config) string {
	if process.ServesTLS(config) {
		return fmt.Sprintf("https://%s:%d", loopback, port)
	}
	return fmt.Sprintf("http://%s:%d", loopback, port)
}

// findFreePort returns a free port for REST whose successor is free for RPC. Flink takes seconds to bind them, so they are
// below the ephemeral range, and differ from those of clusters that are still starting.
func findFreePort(ctx context.Context) (int, error) {
	processes, err := listAllProcesses(ctx)
	if err != nil {
		return 0, err
	}
	for range 100 {
		port := 20000 + 2*rand.IntN(5000)
		isReserved := slices.ContainsFunc(processes, func(m clusterProcess) bool { return strings.HasSuffix(m.url, ":"+strconv.Itoa(port)) })
		if isReserved {
			continue
		}
		if err = errors.Join(checkPortFree(port), checkPortFree(port+1)); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("no free port between 20000 and 29999: %w", err)
}

func checkPortFree(port int) error {
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(port)))
	if err != nil {
		return err
	}
	return listener.Close()
}
