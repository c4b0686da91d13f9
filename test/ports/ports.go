// Package ports chooses where a test's servers listen on the loopback address.
package ports

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// The range is below the kernel's ephemeral ports, since a port stays unbound while its server starts.
const minPort, maxPort = 10000, 20000

var allocatedPorts sync.Map

// Allocate returns ports that nothing listens on, and that it has not returned before.
func Allocate(count int) ([]string, error) {
	var freePorts []string
	for _, offset := range rand.Perm(maxPort - minPort) {
		port := strconv.Itoa(minPort + offset)
		if _, isAllocated := allocatedPorts.LoadOrStore(port, true); isAllocated {
			continue
		}
		if listener, err := net.Listen("tcp", Address(port)); err != nil || listener.Close() != nil {
			continue
		}
		if freePorts = append(freePorts, port); len(freePorts) == count {
			return freePorts, nil
		}
	}
	return nil, fmt.Errorf("found %d free ports from %d to %d, expected %d", len(freePorts), minPort, maxPort, count)
}

// Address returns host:port.
func Address(port string) string { return "127.0.0.1:" + port }
