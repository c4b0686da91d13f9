// Package netns simulates several hosts with Linux namespaces. It needs root, util-linux, iproute2 and nftables.
//
// The test process is the host ClientName. It runs in a PID namespace whose end kills every process of every host, and
// thereby releases all namespaces and mounts. No host has a default route or a name server, and no link leads to the
// machine's own network namespace.
package netns

import (
	"os"
	"os/exec"
)

const isolatedVariable = "DREY_TEST_ISOLATED"

const (
	// SharedDirectory is writable on the client, and read-only on the other hosts.
	SharedDirectory = "/mnt/shared"
	// clientDirectory is the client's $TMPDIR.
	clientDirectory = "/mnt/client"
)

// isolateScript remains process 1, so that orphaned processes are reaped.
const isolateScript = `set -e
mount -t tmpfs tmpfs /mnt
mkdir ` + SharedDirectory + ` "$TMPDIR"
touch /mnt/hosts /mnt/resolv.conf
mount --bind /mnt/hosts /etc/hosts
mount --bind /mnt/resolv.conf /etc/resolv.conf
"$@" || exit`

// IsIsolated reports whether RunIsolated has started this process.
func IsIsolated() bool { return os.Getenv(isolatedVariable) != "" && os.Getppid() == 1 }

// RunIsolated runs this program again in new namespaces, and waits for it. The child is killed if this process exits.
// It cannot download anything.
func RunIsolated() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	command := exec.Command("setpriv", append([]string{
		"--pdeathsig", "KILL", "unshare", "--net", "--uts", "--mount", "--pid", "--mount-proc", "--kill-child",
		"bash", "-c", isolateScript, "init", program,
	}, os.Args[1:]...)...)
	command.Env = append(os.Environ(), isolatedVariable+"=1", "TMPDIR="+clientDirectory)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	return command.Run()
}
