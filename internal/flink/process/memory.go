package process

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"drey/internal/flink"
)

// The names of sizes, after ROLE.memory.
const (
	processSize  = "process.size"
	flinkSize    = "flink.size"
	heapSize     = "heap.size"
	offHeapSize  = "off-heap.size"
	taskHeapSize = "task.heap.size"
	managedSize  = "managed.size"
)

// SlotsKey sets how many slots a TaskManager offers.
const SlotsKey = "taskmanager.numberOfTaskSlots"

const mebibyte = 1 << 20

func (r Role) formatMemoryKey(name string) string { return string(r) + ".memory." + name }

// getMemorySetting also reads the deprecated keys of the network memory, as Flink does.
func (r Role) getMemorySetting(config flink.Config, name string) string {
	if bound, ok := strings.CutPrefix(name, "network."); ok && config[r.formatMemoryKey(name)] == "" {
		return config[string(r)+".network.memory."+bound]
	}
	return config[r.formatMemoryKey(name)]
}

// computeMemoryOptions divides a process's memory as Flink's start scripts do. The components are passed as arguments,
// since a process cannot compute them after its JVM has started.
func computeMemoryOptions(role Role, config flink.Config) (Command, error) {
	memory := &memoryCalculator{role: role, config: config}
	buildCommand := memory.buildTaskManagerCommand
	if role == JobManager {
		buildCommand = memory.buildJobManagerCommand
	}
	command := buildCommand()
	return command, memory.err
}

// ComputeManagedMemory returns the bytes that a TaskManager divides among its slots for RocksDB and sorting.
func ComputeManagedMemory(config flink.Config) (int64, error) {
	memory := &memoryCalculator{role: TaskManager, config: config}
	components := memory.computeTaskManagerMemory()
	return components.managed, memory.err
}

func (c *memoryCalculator) buildJobManagerCommand() Command {
	heap, offHeap := c.getSize(heapSize, 0), c.getSize(offHeapSize, 128*mebibyte)
	switch {
	case !c.hasSetting(heapSize):
		heap = c.computeRemainder("the heap", c.computeFlinkTotal(), offHeap)
	case c.hasSetting(flinkSize) && !c.hasSetting(offHeapSize):
		offHeap = c.computeRemainder("off-heap memory", c.computeFlinkTotal(), heap)
	}
	command := c.buildJVMCommand(heap, heap+offHeap)
	if limited, _ := strconv.ParseBool(c.getSetting("enable-jvm-direct-memory-limit")); limited {
		command.JVMOptions = append(command.JVMOptions, fmt.Sprint("-XX:MaxDirectMemorySize=", offHeap))
	}
	command.Args = append(command.Args, c.formatArgs(map[string]int64{heapSize: heap, offHeapSize: offHeap})...)
	return command
}

type taskManagerMemory struct {
	frameworkHeap, frameworkOffHeap, taskHeap, taskOffHeap, network, managed int64
}

func (m taskManagerMemory) sumComponents() int64 {
	return m.frameworkHeap + m.frameworkOffHeap + m.taskHeap + m.taskOffHeap + m.network + m.managed
}

func (c *memoryCalculator) computeTaskManagerMemory() taskManagerMemory {
	components := taskManagerMemory{
		frameworkHeap:    c.getSize("framework.heap.size", 128*mebibyte),
		frameworkOffHeap: c.getSize("framework.off-heap.size", 128*mebibyte),
		taskHeap:         c.getSize(taskHeapSize, 0),
		taskOffHeap:      c.getSize("task.off-heap.size", 0),
		managed:          c.getSize(managedSize, 0),
	}
	network := c.getFractionalComponent("network", 64*mebibyte, unbounded)
	if setsTaskManagerComponents(c.config) && !c.hasSetting(flinkSize) {
		components.network = network.computeFromOthers(components.sumComponents())
		return components
	}
	total := c.computeFlinkTotal()
	if !c.hasSetting(managedSize) {
		components.managed = multiplySize(total, c.getFraction("managed.fraction", 0.4))
	}
	if c.hasSetting(taskHeapSize) {
		components.network = c.computeBoundedRemainder(network, total, components.sumComponents())
	} else {
		components.network = network.computeFromTotal(total)
		components.taskHeap = c.computeRemainder("the task heap", total, components.sumComponents())
	}
	return components
}

func (c *memoryCalculator) buildTaskManagerCommand() Command {
	components := c.computeTaskManagerMemory()
	command := c.buildJVMCommand(components.frameworkHeap+components.taskHeap, components.sumComponents())
	command.JVMOptions = append(command.JVMOptions,
		fmt.Sprint("-XX:MaxDirectMemorySize=", components.frameworkOffHeap+components.taskOffHeap+components.network))
	command.Args = append(command.Args, c.formatArgs(map[string]int64{
		"framework.heap.size": components.frameworkHeap, "framework.off-heap.size": components.frameworkOffHeap,
		taskHeapSize: components.taskHeap, "task.off-heap.size": components.taskOffHeap,
		"network.min": components.network, "network.max": components.network, managedSize: components.managed,
	})...)
	const coresKey = "taskmanager.cpu.cores"
	command.Args = append(command.Args, "-D", coresKey+"="+cmp.Or(c.config[coresKey], c.config[SlotsKey], "1"))
	return command
}

func (c *memoryCalculator) getMetaspaceSize() int64 {
	return c.getSize("jvm-metaspace.size", 256*mebibyte)
}

func (c *memoryCalculator) getOverhead() fractionalComponent {
	return c.getFractionalComponent("jvm-overhead", 192*mebibyte, 1024*mebibyte)
}

// computeFlinkTotal returns flink.size, or else process.size without the JVM's metaspace and overhead.
func (c *memoryCalculator) computeFlinkTotal() int64 {
	if c.hasSetting(flinkSize) {
		return c.getSize(flinkSize, 0)
	}
	total := c.getSize(processSize, 0)
	return c.computeRemainder("Flink itself", total, c.getMetaspaceSize()+c.getOverhead().computeFromTotal(total))
}

// buildJVMCommand adds the JVM's metaspace and overhead to flinkTotal.
func (c *memoryCalculator) buildJVMCommand(heap, flinkTotal int64) Command {
	if c.hasSetting(flinkSize) && flinkTotal != c.computeFlinkTotal() {
		c.recordError("its parts add up to %s, not to %s", formatMebibytes(flinkTotal), c.role.formatMemoryKey(flinkSize))
	}
	metaspace := c.getMetaspaceSize()
	overhead := c.getOverhead().computeFromOthers(flinkTotal + metaspace)
	if c.hasSetting(processSize) {
		overhead = c.computeBoundedRemainder(c.getOverhead(), c.getSize(processSize, 0), flinkTotal+metaspace)
	}
	return Command{
		MemoryBytes: flinkTotal + metaspace + overhead,
		JVMOptions:  []string{fmt.Sprint("-Xmx", heap), fmt.Sprint("-Xms", heap), fmt.Sprint("-XX:MaxMetaspaceSize=", metaspace)},
		Args:        c.formatArgs(map[string]int64{"jvm-metaspace.size": metaspace, "jvm-overhead.min": overhead, "jvm-overhead.max": overhead}),
	}
}
