package netns

import (
	"errors"
	"fmt"
	"os"
	"strconv"
)

// ClientName is the name of the host that the test process runs on.
const ClientName = "client"

// Network is a set of hosts on one bridge. It exists until the test process exits.
type Network struct {
	// Hosts are keyed by their unqualified names, and include ClientName.
	Hosts map[string]*Host

	partitionCount int
}

// mountScript replaces its arguments with empty directories.
const mountScript = `for directory; do mount -t tmpfs tmpfs "$directory"; done
mount --bind -o ro ` + SharedDirectory + ` ` + SharedDirectory

// linkScript takes the host's name and address.
const linkScript = `hostname "$1"
ip link set dev lo up
ip address add "$2/24" dev eth0
ip link set dev eth0 up`

// CreateNetwork connects the client to a new host for each of names. A new host has its own /tmp, and sees neither the
// client's temporary files nor clientPaths. It may be called once, in a process that RunIsolated has started.
func CreateNetwork(names []string, clientPaths ...string) (*Network, error) {
	if !IsIsolated() {
		return nil, errors.New("CreateNetwork requires a process that RunIsolated has started")
	}
	bridge, err := startHost()
	if err != nil {
		return nil, err
	}
	if err := bridge.RunScript("ip link add name bridge0 up type bridge"); err != nil {
		return nil, err
	}
	network, hostsFile := &Network{Hosts: map[string]*Host{}}, "127.0.0.1 localhost\n"
	for index, name := range append([]string{ClientName}, names...) {
		host := &Host{pid: os.Getpid()}
		if name != ClientName {
			if host, err = startHost(); err != nil {
				return nil, err
			}
			if err := host.RunScript(mountScript, append(clientPaths, clientDirectory, "/tmp")...); err != nil {
				return nil, err
			}
		}
		host.Name, host.Address = name+".drey.test", fmt.Sprint("10.17.0.", index+1)
		network.Hosts[name] = host
		hostsFile += fmt.Sprintln(host.Address, host.Name, name)
		const attachScript = `ip link add name "$1" up master bridge0 type veth peer name eth0 netns "$2"`
		if err := bridge.RunScript(attachScript, fmt.Sprint("port", index), strconv.Itoa(host.pid)); err != nil {
			return nil, err
		}
		if err := host.RunScript(linkScript, host.Name, host.Address); err != nil {
			return nil, err
		}
	}
	return network, os.WriteFile("/mnt/hosts", []byte(hostsFile), 0o644)
}
