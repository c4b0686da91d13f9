package multihost

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"drey/test/harness"
	"drey/test/netns"
	"drey/test/wait"
)

func TestHostsHavePrivateFilesAndNoExternalRoute(t *testing.T) {
	requireNetwork(t)
	clientFile := filepath.Join(t.TempDir(), "file")
	harness.Check(t, os.WriteFile(clientFile, nil, 0o644))
	harness.Check(t, network.Hosts["node1"].RunScript("touch /tmp/file-of-node1"))
	for name, host := range network.Hosts {
		readOutput := func(script string) string {
			return strings.TrimSpace(string(harness.Must(host.NewCommand(t.Context(), "sh", "-c", script).Output())(t)))
		}
		isClient := name == netns.ClientName
		assertEqual(t, "host name", readOutput("hostname --fqdn"), host.Name)
		assertEqual(t, "routes of "+name, readOutput("ip route | cut -d ' ' -f 1"), "10.17.0.0/24")
		assertEqual(t, "resolv.conf of "+name, readOutput("cat /etc/resolv.conf"), "")
		assertEqual(t, name+" sees the file of node1", host.RunScript("test -e /tmp/file-of-node1") == nil, name == "node1")
		assertEqual(t, name+" sees the client's file", host.RunScript(`test -e "$1"`, clientFile) == nil, isClient)
		assertEqual(t, name+" sees the client's Flink", host.RunScript(`test -e "$1/flink"`, getClientCache()) == nil, isClient)
		assertEqual(t, name+" writes shared files", host.RunScript(`touch "$1/file"`, netns.SharedDirectory) == nil, isClient)
	}
}

func TestPartitionAndFreezeLastUntilHeal(t *testing.T) {
	requireNetwork(t)
	client, first, second := network.Hosts[netns.ClientName], network.Hosts["node1"], network.Hosts["node2"]
	listener := harness.Must(net.Listen("tcp", client.Address+":0"))(t)
	defer listener.Close()
	canConnect := func(host *netns.Host) bool {
		return host.RunScript(`timeout 2 bash -c ": >/dev/tcp/$1"`, strings.Replace(listener.Addr().String(), ":", "/", 1)) == nil
	}
	heal := harness.Must(network.Partition(client, first))(t)
	harness.Must(network.Partition(first, client))(t)
	assertEqual(t, "partitioned host connects", canConnect(first), false)
	assertEqual(t, "other host connects", canConnect(second), true)
	harness.Check(t, heal())
	assertEqual(t, "host with one of two partitions healed connects", canConnect(first), false)
	harness.Check(t, network.Heal())
	assertEqual(t, "healed host connects", canConnect(first), true)

	sleep := second.NewCommand(t.Context(), "sh", "-c", "echo; exec sleep 60")
	output := harness.Must(sleep.StdoutPipe())(t)
	harness.Check(t, sleep.Start())
	harness.Must(output.Read(make([]byte, 1)))(t)
	waitForStatus := func(expected string) {
		t.Helper()
		harness.Check(t, wait.Until(t.Context(), waitTimeout, pollInterval, func() bool {
			return slices.Contains(harness.Must((&process.Process{Pid: int32(sleep.Process.Pid)}).Status())(t), expected)
		}))
	}
	thaw := harness.Must(network.Freeze(second))(t)
	waitForStatus(process.Stop)
	assertEqual(t, "frozen host connects", canConnect(second), false)
	harness.Check(t, thaw())
	waitForStatus(process.Sleep)
	assertEqual(t, "thawed host connects", canConnect(second), true)
}
