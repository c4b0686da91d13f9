package dist

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"drey/internal/flink"
)

// pipPackage is Apache's own package of Flink's jars.
const pipPackage = "apache-flink-libraries"

const pipAlternatives = "point flink.home or FLINK_HOME at a Flink distribution, or run `drey runtime install --from` with an official archive"

func installWithPip(ctx context.Context, version flink.Version, tempDir string, progress func(string)) (Distribution, error) {
	progress(fmt.Sprintf("installing Flink %s through pip, once (about 250 MB)", version))
	target := filepath.Join(tempDir, "target")
	// A user's pip settings may specify --user, which --target forbids.
	pip := exec.CommandContext(ctx, "python3", "-m", "pip", "install", "--no-deps", "--no-user", "--no-compile",
		"--no-input", "--disable-pip-version-check", "--target", target, pipPackage+"=="+string(version))
	pip.Dir = tempDir
	pip.Env = append(os.Environ(), "TMPDIR="+tempDir)
	pip.WaitDelay = time.Second
	var stderr bytes.Buffer
	pip.Stderr = &stderr

	err := runWithProgress(pip, func(elapsed time.Duration) {
		progress(fmt.Sprintf("still installing Flink %s (%s)", version, elapsed))
	})
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return Distribution{}, fmt.Errorf("installing Flink %s: %w", version, context.Cause(ctx))
	case errors.Is(err, exec.ErrNotFound):
		return Distribution{}, fmt.Errorf("installing Flink %s needs python3, which is not on PATH; install Python with pip, %s", version, pipAlternatives)
	case strings.Contains(stderr.String(), "No module named pip"):
		return Distribution{}, fmt.Errorf("installing Flink %s needs pip, which %s lacks; install pip, %s", version, pip.Path, pipAlternatives)
	default:
		lines := strings.Split(strings.TrimSpace(stderr.String()), "\n")
		return Distribution{}, fmt.Errorf("pip could not install Flink %s (%w):\n  %s\nCheck the version and the network, %s",
			version, err, strings.Join(lines[max(0, len(lines)-4):], "\n  "), pipAlternatives)
	}

	fetched, err := Open(filepath.Join(target, "pyflink"))
	if err == nil && fetched.Version != version {
		return Distribution{}, fmt.Errorf("pip's %s %s contains Flink %s; %s", pipPackage, version, fetched.Version, pipAlternatives)
	}
	return fetched, err
}

func runWithProgress(command *exec.Cmd, report func(elapsed time.Duration)) error {
	const interval = 10 * time.Second
	done := make(chan error, 1)
	go func() { done <- command.Run() }()
	for elapsed := interval; ; elapsed += interval {
		select {
		case err := <-done:
			return err
		case <-time.After(interval):
			report(elapsed)
		}
	}
}
