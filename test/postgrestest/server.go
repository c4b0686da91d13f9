// Package postgrestest runs a real PostgreSQL server on this machine's loopback address.
package postgrestest

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"drey/test/fixture"
	"drey/test/lifeline"
	"drey/test/maven"
	"drey/test/ports"
	"drey/test/wait"
)

const version = "18"

// The script stops the server when its standard input closes. PostgreSQL does not run as root, so root is mapped to uid 1000.
const script = `run() { if [ "$(id -u)" = 0 ]; then unshare --map-user=1000 "$@"; else "$@"; fi; }
run "$1/initdb" --no-sync --auth trust --username postgres data &&
	run "$1/postgres" -D data -h 127.0.0.1 -p "$2" -k "" -F &
read -r _
kill -QUIT 0`

//go:embed connector.xml
var connectorPom []byte

// Server is a running PostgreSQL, whose user and database are both "postgres".
type Server struct {
	// URL is the database's address, without the "jdbc:" prefix.
	URL string

	binaryDirectory string
	watchdog        *lifeline.Watchdog
}

// Start creates a database in directory, and returns once it accepts queries.
func Start(ctx context.Context, directory string) (*Server, error) {
	prefix, installErr := fixture.InstallConda(ctx, "postgresql", version)
	freePorts, portErr := ports.Allocate(1)
	if err := errors.Join(installErr, portErr); err != nil {
		return nil, err
	}
	s := &Server{URL: "postgresql://" + ports.Address(freePorts[0]) + "/postgres?user=postgres", binaryDirectory: filepath.Join(prefix, "bin")}
	command := exec.Command("bash", "-c", script, "postgres", s.binaryDirectory, freePorts[0])
	command.Dir, command.Stderr = directory, os.Stderr
	var err error
	if s.watchdog, err = lifeline.Start(command); err != nil {
		return nil, err
	}
	err = wait.Until(ctx, time.Minute, 100*time.Millisecond, func() bool {
		_, err := s.Query(ctx, "SELECT 1")
		return err == nil
	})
	if err != nil {
		s.Stop()
		return nil, fmt.Errorf("PostgreSQL did not start at %s: %w", s.URL, err)
	}
	return s, nil
}

// Query returns the rows of a statement, one on each line, with "|" between columns.
func (s *Server) Query(ctx context.Context, statement string) (string, error) {
	output, err := exec.CommandContext(ctx, filepath.Join(s.binaryDirectory, "psql"), "-XAt", "-c", statement, s.URL).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", statement, err, output)
	}
	return strings.TrimSpace(string(output)), nil
}

// Stop terminates the server.
func (s *Server) Stop() { s.watchdog.Stop() }

// FetchConnector returns the jars of Flink's JDBC connector, in a version such as 4.1.0-2.2, and of the driver.
func FetchConnector(ctx context.Context, version string) ([]string, error) {
	directory, err := maven.FetchJars(ctx, "jdbc-connector", version, connectorPom)
	if err != nil {
		return nil, err
	}
	return filepath.Glob(filepath.Join(directory, "*.jar"))
}
