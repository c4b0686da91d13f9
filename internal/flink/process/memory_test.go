package process

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"drey/internal/flink"
	"drey/internal/flink/dist"
)

var version = flag.String("flink", string(flink.DefaultVersion), "the Flink version to compare with")

// generateMemoryConfig sets a few of a role's sizes, to values that are often inconsistent.
func generateMemoryConfig(random *rand.Rand, role Role) flink.Config {
	config := flink.Config{}
	set := func(name string, chance float64, minSize, maxSize int) {
		if random.Float64() < chance {
			config[role.formatMemoryKey(name)] = fmt.Sprint(minSize+random.IntN(maxSize-minSize), "m")
		}
	}
	fraction := func(name string) {
		if random.Float64() < 0.2 {
			config[role.formatMemoryKey(name)] = fmt.Sprintf("%.2f", 0.01+0.6*random.Float64())
		}
	}
	set(processSize, 0.5, 500, 16000)
	set(flinkSize, 0.3, 300, 12000)
	set("jvm-metaspace.size", 0.2, 64, 1024)
	set("jvm-overhead.min", 0.2, 1, 1200)
	set("jvm-overhead.max", 0.3, 128, 9000)
	fraction("jvm-overhead.fraction")
	if role == JobManager {
		set(heapSize, 0.4, 128, 4000)
		set(offHeapSize, 0.3, 1, 1000)
		config[role.formatMemoryKey("enable-jvm-direct-memory-limit")] = fmt.Sprint(random.IntN(2) == 0)
	} else {
		set(taskHeapSize, 0.4, 128, 4000)
		set(managedSize, 0.4, 0, 4000)
		set("task.off-heap.size", 0.2, 0, 500)
		set("framework.heap.size", 0.1, 64, 500)
		set("framework.off-heap.size", 0.1, 64, 500)
		set("network.min", 0.2, 1, 500)
		set("network.max", 0.3, 32, 2000)
		fraction("network.fraction")
		if random.IntN(10) == 0 {
			config["taskmanager.network.memory.max"] = "200m"
		}
		fraction("managed.fraction")
	}
	return ClusterSetup{Config: config}.buildConfig()
}

// extractMemoryOptions keeps the words of a command line that are about memory, in a fixed order.
func extractMemoryOptions(line string) string {
	words := slices.DeleteFunc(strings.Fields(line), func(word string) bool {
		isOtherSetting := strings.HasPrefix(word, "taskmanager.") && !strings.Contains(word, ".memory.")
		return word == "-D" || isOtherSetting || strings.HasPrefix(word, "external-resources")
	})
	slices.Sort(words)
	return strings.Join(words, " ")
}

func TestMemoryComponentsMatchFlink(t *testing.T) {
	if testing.Short() {
		t.Skip("runs Flink's classes")
	}
	flinkDist, err := dist.FindOrInstall(t.Context(), flink.Runtime{Version: flink.Version(*version)}, func(line string) { t.Log(line) })
	if err != nil {
		t.Fatal(err)
	}
	java, err := dist.FindJava(flinkDist.Version)
	if err != nil {
		t.Fatal(err)
	}

	random := rand.New(rand.NewPCG(1, 2))
	var inputs, actualLines []string
	for i := range 4000 {
		role := []Role{JobManager, TaskManager}[i%2]
		config := generateMemoryConfig(random, role)
		input := string(role)
		for key, value := range config {
			if strings.HasPrefix(key, string(role)) {
				input += " " + key + "=" + value
			}
		}
		result := "rejected"
		if command, err := computeMemoryOptions(role, config); err == nil {
			result = fmt.Sprint(command.MemoryBytes, " ", strings.Join(slices.Concat(command.JVMOptions, command.Args), " "))
		}
		inputs, actualLines = append(inputs, input), append(actualLines, result)
	}

	oracle := exec.Command(java.Path, "-XX:TieredStopAtLevel=1", "-cp", filepath.Join(flinkDist.Home, flinkDist.DistJar), "testdata/Sizes.java")
	oracle.Stdin = strings.NewReader(strings.Join(inputs, "\n"))
	var stderr strings.Builder
	oracle.Stderr = &stderr
	output, err := oracle.Output()
	expectedLines := strings.Split(strings.TrimSpace(string(output)), "\n")
	if err != nil || len(expectedLines) != len(inputs) {
		t.Fatalf("%d output lines, %v\n%s", len(expectedLines), err, &stderr)
	}
	for i, input := range inputs {
		if actual, expected := extractMemoryOptions(actualLines[i]), extractMemoryOptions(expectedLines[i]); actual != expected {
			t.Fatalf("%s\n got %s\nwant %s", input, actual, expected)
		}
	}
	if rejectedCount := strings.Count(string(output), "rejected"); rejectedCount < len(inputs)/10 || rejectedCount > len(inputs)/2 {
		t.Errorf("Flink rejected %d of %d configurations, expected 10%% to 50%%", rejectedCount, len(inputs))
	}
}

func TestInvalidMemorySettingsAreExplained(t *testing.T) {
	for expected, config := range map[string]flink.Config{
		"a total of 400m leaves nothing":        {"taskmanager.memory.process.size": "400m"},
		"taskmanager.memory.process.size":       {"taskmanager.memory.process.size": "lots"},
		"managed.fraction must be at least 0":   {"taskmanager.memory.managed.fraction": "NaN"},
		"network.min (2048m) is above .max (10": {"taskmanager.memory.network.min": "2g", "taskmanager.memory.network.max": "1g"},
		"set either a total or its parts":       {"taskmanager.memory.process.size": "8g", "taskmanager.memory.flink.size": "1g"},
	} {
		_, err := ClusterSetup{Config: config}.BuildCommand(TaskManager, "conf", "log")
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%v: got %v, expected %q", config, err, expected)
		}
	}
}
