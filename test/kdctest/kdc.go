// Package kdctest runs a real KDC, MIT's.
package kdctest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"drey/test/fixture"
	"drey/test/lifeline"
	"drey/test/ports"
)

// Version is the release of MIT Kerberos that drey is tested on.
const Version = "1.22.2"

// Realm is the KDC's realm.
const Realm = "DREY.TEST"

const profile = `[libdefaults]
default_realm = ` + Realm + `
dns_lookup_kdc = false
dns_canonicalize_hostname = false
[kdcdefaults]
kdc_listen = %[1]s
kdc_tcp_listen = %[1]s
[realms]
` + Realm + ` = {
kdc = %[1]s
database_name = %[2]s/database
key_stash_file = %[2]s/stash
default_principal_flags = +preauth
}
[logging]
kdc = FILE:%[2]s/log
`

// KDC is a running key distribution center.
type KDC struct {
	// Config is the path of its krb5.conf.
	Config string

	dir, prefix string
	watchdog    *lifeline.Watchdog
}

// Install returns the prefix of MIT Kerberos, and downloads it unless it is cached.
func Install(ctx context.Context) (string, error) {
	return fixture.InstallConda(ctx, "krb5", Version, "libfaketime")
}

// Start starts a KDC on the loopback address, with a clock that is ahead of this machine's by skew.
func Start(ctx context.Context, skew time.Duration) (*KDC, error) {
	return StartAt(ctx, "127.0.0.1", skew)
}

// StartAt is Start on another IP address of this host.
func StartAt(ctx context.Context, ipAddress string, skew time.Duration) (*KDC, error) {
	prefix, err := Install(ctx)
	if err != nil {
		return nil, err
	}
	k := &KDC{prefix: prefix}
	if k.dir, err = os.MkdirTemp("", "kdctest-"); err != nil {
		return nil, err
	}
	if err := k.startProcess(ctx, ipAddress, skew); err != nil {
		return nil, errors.Join(err, k.Stop())
	}
	return k, nil
}

func (k *KDC) startProcess(ctx context.Context, ipAddress string, skew time.Duration) error {
	freePorts, err := ports.Allocate(1)
	if err != nil {
		return err
	}
	address := net.JoinHostPort(ipAddress, freePorts[0])
	k.Config = filepath.Join(k.dir, "krb5.conf")
	err = errors.Join(os.WriteFile(k.Config, fmt.Appendf(nil, profile, address, k.dir), 0o644),
		k.runTool(ctx, "sbin/kdb5_util", "create", "-s", "-P", rand.Text()))
	if err != nil {
		return err
	}
	server := exec.Command("env")
	server.Dir, server.Env = k.dir, k.env()
	if skew != 0 {
		server.Args = append(server.Args, "LD_PRELOAD="+filepath.Join(k.prefix, "lib/faketime/libfaketime.so.1"),
			fmt.Sprintf("FAKETIME=%+.0f", skew.Seconds()))
	}
	server.Args = append(server.Args, filepath.Join(k.prefix, "sbin/krb5kdc"), "-n")
	k.watchdog, err = lifeline.StartServer(ctx, server, func() bool {
		connection, err := net.Dial("tcp", address)
		return err == nil && connection.Close() == nil
	})
	return err
}

func (k *KDC) env() []string {
	return []string{"KRB5_CONFIG=" + k.Config, "KRB5_KDC_PROFILE=" + os.DevNull, "PATH=/usr/bin:/bin"}
}

func (k *KDC) runTool(ctx context.Context, program string, args ...string) error {
	command := exec.CommandContext(ctx, filepath.Join(k.prefix, program), args...)
	command.Env = k.env()
	return fixture.Run(command)
}

// AddPrincipal creates a principal whose tickets are valid for lifetime, and appends its keys to keytab.
func (k *KDC) AddPrincipal(ctx context.Context, name string, lifetime time.Duration, keytab string) error {
	if err := k.RunKadmin(ctx, "addprinc", "-randkey", "-maxlife", fmt.Sprintf("%.0f seconds", lifetime.Seconds()), name); err != nil {
		return err
	}
	return k.RunKadmin(ctx, "ktadd", "-norandkey", "-k", keytab, name)
}

// RunKadmin runs a command of kadmin.
func (k *KDC) RunKadmin(ctx context.Context, args ...string) error {
	return k.runTool(ctx, "sbin/kadmin.local", append([]string{"-p", "admin"}, args...)...)
}

// RunKinit stores a principal's ticket in cache.
func (k *KDC) RunKinit(ctx context.Context, name, keytab, cache string, lifetime time.Duration) error {
	return k.runTool(ctx, "bin/kinit", "-k", "-t", keytab, "-c", cache, "-l", fmt.Sprintf("%.0fs", lifetime.Seconds()), name)
}

// ReadLog returns the KDC's log, which has one line for each request.
func (k *KDC) ReadLog() string {
	text, _ := os.ReadFile(filepath.Join(k.dir, "log"))
	return string(text)
}

// Kill kills the KDC and retains its files.
func (k *KDC) Kill() {
	if k.watchdog != nil {
		k.watchdog.Stop()
	}
}

// Stop kills the KDC and deletes its files.
func (k *KDC) Stop() error {
	k.Kill()
	return os.RemoveAll(k.dir)
}
