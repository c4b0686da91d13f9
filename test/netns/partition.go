package netns

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// dropScript takes the name of a table and an address. Packets are dropped on input, so that the sender gets no error.
const dropScript = `nft "add table ip $1
add chain ip $1 input { type filter hook input priority 0; }
add rule ip $1 input ip saddr $2 drop"`

// Partition silently drops all packets between host and each of peers, until either heal or Heal is called.
// Partitions may overlap.
func (n *Network) Partition(host *Host, peers ...*Host) (heal func() error, err error) {
	n.partitionCount++
	table := fmt.Sprint("partition", n.partitionCount)
	peers = slices.DeleteFunc(slices.Clone(peers), func(peer *Host) bool { return peer == host })
	for _, peer := range peers {
		err = errors.Join(err, host.RunScript(dropScript, table, peer.Address), peer.RunScript(dropScript, table, host.Address))
	}
	return func() (err error) {
		for _, member := range append(peers, host) {
			err = errors.Join(err, member.RunScript(`nft delete table ip "$1"`, table))
		}
		return err
	}, err
}

// Freeze suspends the processes of host and drops its packets, as when a virtual machine is paused, until thaw or Heal is
// called. host must not be the client.
func (n *Network) Freeze(host *Host) (thaw func() error, err error) {
	host.suspendProcesses()
	heal, err := n.Partition(host, slices.Collect(maps.Values(n.Hosts))...)
	return func() error {
		defer host.resumeProcesses()
		return heal()
	}, err
}

// Heal ends all partitions, and resumes the processes of all frozen hosts.
func (n *Network) Heal() error {
	var errs []error
	for _, host := range n.Hosts {
		errs = append(errs, host.RunScript("nft flush ruleset"))
	}
	for _, host := range n.Hosts {
		host.resumeProcesses()
	}
	return errors.Join(errs...)
}
