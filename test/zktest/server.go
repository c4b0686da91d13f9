// Package zktest runs a real ZooKeeper on this machine's loopback address, for tests.
// It needs java and, the first time, mvn.
package zktest

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"drey/test/lifeline"
	"drey/test/maven"
	"drey/test/ports"
)

// Version is the ZooKeeper release that drey is tested on.
const Version = "3.10.0"

//go:embed pom.xml
var pom []byte

// A tick of half a second lets clients ask for sessions as short as one second.
const settings = `dataDir=%s
clientPortAddress=%s
clientPort=%s
tickTime=500
maxSessionTimeout=60000
maxClientCnxns=0
forceSync=no
admin.enableServer=false
`

// Server is a running ZooKeeper.
type Server struct {
	// Address is host:port.
	Address string

	dir      string
	watchdog *lifeline.Watchdog
}

// Install returns the directory of ZooKeeper's jars, and downloads them unless they are cached.
func Install(ctx context.Context) (string, error) {
	return maven.FetchJars(ctx, "zookeeper", Version, pom)
}

// Start returns once the server accepts clients.
func Start(ctx context.Context) (*Server, error) { return StartAt(ctx, "127.0.0.1") }

// StartAt is Start for another IP address of this host, such as the client's in a netns.Network.
func StartAt(ctx context.Context, ip string) (*Server, error) {
	lib, err := Install(ctx)
	if err != nil {
		return nil, err
	}
	s := &Server{}
	if s.dir, err = os.MkdirTemp("", "zktest-"); err != nil {
		return nil, err
	}
	if err := s.startProcess(ctx, lib, ip); err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.dir))
	}
	return s, nil
}

func (s *Server) startProcess(ctx context.Context, lib, ip string) error {
	freePorts, err := ports.Allocate(1)
	if err != nil {
		return err
	}
	s.Address = net.JoinHostPort(ip, freePorts[0])
	config := filepath.Join(s.dir, "zoo.cfg")
	text := fmt.Appendf(nil, settings, filepath.Join(s.dir, "data"), ip, freePorts[0])
	if err := os.WriteFile(config, text, 0o644); err != nil {
		return err
	}
	java := "java"
	if home := os.Getenv("JAVA_HOME"); home != "" {
		java = filepath.Join(home, "bin", "java")
	}
	command := exec.Command(java, "-Xmx128m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
		"-Dzookeeper.preAllocSize=1024", "-cp", filepath.Join(lib, "*"), "org.apache.zookeeper.server.ZooKeeperServerMain", config)
	command.Dir = s.dir
	s.watchdog, err = lifeline.StartServer(ctx, command, s.isServing)
	return err
}

func (s *Server) isServing() bool {
	connection, err := net.DialTimeout("tcp", s.Address, time.Second)
	if err != nil {
		return false
	}
	defer connection.Close()
	_ = connection.SetDeadline(time.Now().Add(2 * time.Second))
	_, _ = io.WriteString(connection, "srvr") // A failure results in an empty reply.
	reply, _ := io.ReadAll(connection)
	return strings.Contains(string(reply), "Mode: standalone")
}

// Stop kills the server and deletes its files.
func (s *Server) Stop() error {
	s.watchdog.Stop()
	return os.RemoveAll(s.dir)
}
