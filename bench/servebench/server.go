package servebench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"time"

	"drey/internal/concurrent"
)

const startTimeout = 2 * time.Minute

var urlPattern = regexp.MustCompile(`http://127\.0\.0\.1:\d+/`)

// Server is a running drey serve.
type Server struct {
	command    *exec.Cmd
	url, token string
}

// Serve starts drey serve, and returns once it has observed every job.
func Serve(ctx context.Context, drey func(args ...string) *exec.Cmd, logFile string) (*Server, error) {
	token, err := drey("serve", "token").Output()
	if err != nil {
		return nil, err
	}
	log, err := os.Create(logFile)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	s := &Server{command: drey("serve", "--listen", "127.0.0.1:0"), token: strings.TrimSpace(string(token))}
	s.command.Stderr = log
	if err := s.command.Start(); err != nil {
		return nil, err
	}
	var logged []byte
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := concurrent.WaitUntil(ctx, 100*time.Millisecond, func() (bool, error) {
		logged, _ = os.ReadFile(logFile) // Until the log has the URL, the call fails.
		s.url = string(urlPattern.Find(logged))
		jobs, callErr := s.Call(ctx, http.MethodGet, "api/jobs")
		return callErr == nil && !strings.Contains(jobs, `"looked":null`), nil
	}); err != nil {
		return nil, errors.Join(fmt.Errorf("drey serve has not observed every job: %w\n%s", err, logged), s.Stop())
	}
	return s, nil
}

// Call returns the response body for path, which has no leading slash.
func (s *Server) Call(ctx context.Context, method, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}

// Stop terminates the server and waits for it.
func (s *Server) Stop() error {
	return errors.Join(s.command.Process.Signal(syscall.SIGTERM), s.command.Wait())
}
