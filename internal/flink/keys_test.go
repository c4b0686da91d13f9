package flink_test

import (
	"maps"
	"testing"

	"drey/internal/flink"
)

func TestSetKeepsOnlyThePreferredKeyName(t *testing.T) {
	for version, name := range map[flink.Version]string{
		"1.18.1": "state.checkpoints.dir", "1.19.3": "state.checkpoints.dir",
		"1.20.0": "execution.checkpointing.dir", "2.3.0": "execution.checkpointing.dir",
	} {
		config := flink.Config{"execution.checkpointing.dir": "a", "state.checkpoints.dir": "b", "state.backend.fs.checkpointdir": "c"}
		if actual, _ := config.Get(flink.CheckpointDir); actual != "a" {
			t.Errorf("Get gave %q, not the value that Flink prefers", actual)
		}
		config.Set(version, flink.CheckpointDir, "d")
		if !maps.Equal(config, flink.Config{name: "d"}) {
			t.Errorf("%s: got %v", version, config)
		}
	}
}

func TestIsClusterOnly(t *testing.T) {
	for key, expected := range map[string]bool{
		"taskmanager.numberOfTaskSlots": true, "high-availability": true, "state.checkpoints.num-retained": true,
		"s3.endpoint": true, "metrics.reporters": true, "rest.port": true,
		"taskmanager.memory.managed.consumer-weights": false, "restart-strategy.type": false, "metrics.latency.interval": false,
		"state.backend.type": false,
	} {
		if flink.IsClusterOnly(key) != expected {
			t.Errorf("%s: expected %t", key, expected)
		}
	}
}
