// Package mysqltest runs a real MySQL server with a binary log on this machine's loopback address.
package mysqltest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"drey/test/fixture"
	"drey/test/lifeline"
	"drey/test/ports"
	"drey/test/wait"
)

// version is the last with SHOW MASTER STATUS, which Flink CDC 3.2 needs.
const version = "8.3"

// The script stops the server when its standard input closes.
const script = `options="--no-defaults --user=$(id -un) --datadir=$PWD/data --log-error-verbosity=1"
"$1/mysqld" $options --initialize-insecure &&
	"$1/mysqld" $options --bind-address=127.0.0.1 --port="$2" --socket=socket --mysqlx=OFF --default-time-zone=+00:00 &
read -r _
kill -KILL 0`

// Server is a running MySQL, whose user root has no password.
type Server struct {
	Port string

	binaryDirectory string
	watchdog        *lifeline.Watchdog
}

// Install returns the directory of MySQL's programs.
func Install(ctx context.Context) (string, error) {
	prefix, err := fixture.InstallConda(ctx, "mysql-server", version, "mysql-client")
	return filepath.Join(prefix, "bin"), err
}

// Start creates a database in directory, and returns once it accepts queries.
func Start(ctx context.Context, directory string) (*Server, error) {
	binaryDirectory, installErr := Install(ctx)
	freePorts, portErr := ports.Allocate(1)
	if err := errors.Join(installErr, portErr); err != nil {
		return nil, err
	}
	s := &Server{Port: freePorts[0], binaryDirectory: binaryDirectory}
	command := exec.Command("bash", "-c", script, "mysqld", binaryDirectory, s.Port)
	command.Dir, command.Stderr = directory, os.Stderr
	var err error
	if s.watchdog, err = lifeline.Start(command); err != nil {
		return nil, err
	}
	if err := wait.Until(ctx, 2*time.Minute, 200*time.Millisecond, func() bool { return s.Execute(ctx, "SELECT 1") == nil }); err != nil {
		s.Stop()
		return nil, fmt.Errorf("MySQL did not start on port %s: %w", s.Port, err)
	}
	return s, nil
}

// Execute runs statements as root.
func (s *Server) Execute(ctx context.Context, statements string) error {
	client := exec.CommandContext(ctx, filepath.Join(s.binaryDirectory, "mysql"), "--no-defaults", "--user=root", "--host=127.0.0.1", "--port="+s.Port)
	client.Stdin = strings.NewReader(statements)
	return fixture.Run(client)
}

// Stop terminates the server.
func (s *Server) Stop() { s.watchdog.Stop() }
