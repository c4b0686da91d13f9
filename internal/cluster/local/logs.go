package local

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/process"
	"drey/internal/lazyregexp"
)

func (d clusterDirectory) getLogPath(role process.Role) string {
	return d.joinPath(logDir, string(role)+".log")
}

func (d clusterDirectory) getOutputPath(role process.Role) string {
	return d.joinPath(logDir, string(role)+".out")
}

// ListLogs implements cluster.Provider.
func (p *Provider) ListLogs(_ context.Context, instance cluster.Instance) ([]cluster.Log, error) {
	directory, err := getClusterDirectory(instance)
	if err != nil {
		return nil, err
	}
	var logs []cluster.Log
	for _, role := range roles {
		for _, path := range []string{directory.getLogPath(role), directory.getOutputPath(role)} {
			info, err := os.Stat(path)
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err != nil {
				return nil, err
			}
			logs = append(logs, cluster.Log{
				Name: filepath.Base(path), Location: path, Size: info.Size(),
				Open: func(_ context.Context, offset int64) (io.ReadCloser, error) { return openAt(path, offset) },
			})
		}
	}
	return logs, nil
}

func openAt(path string, offset int64) (io.ReadCloser, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// routineOutput matches a stack frame, or a line that a healthy JVM also prints.
var routineOutput = lazyregexp.New(`^(?:\s|WARNING: |Picked up |NOTE: Picked up |$)`)

// describeExit returns the cause of a process's exit from its logs, or "" if it never ran.
func (d clusterDirectory) describeExit(role process.Role) string {
	if _, err := os.Stat(d.getOutputPath(role)); err != nil {
		return ""
	}
	log, output := readTail(d.getLogPath(role)), readTail(d.getOutputPath(role))
	if cause := flink.FindFatalError(log, output); cause != "" {
		return "the " + string(role) + " failed: " + cause
	}
	// Once Flink has logged anything, standard output belongs to the jobs.
	if lines := selectDiagnosticLines(output); log == "" && len(lines) > 0 {
		return "the " + string(role) + " has exited; its last output: " + strings.Join(lines[max(0, len(lines)-3):], " / ")
	}
	return "the " + string(role) + " has exited and logged no cause"
}

func selectDiagnosticLines(text string) []string {
	lines := slices.DeleteFunc(strings.Split(text, "\n"), routineOutput().MatchString)
	for i, line := range lines {
		lines[i] = strings.ToValidUTF8(line[:min(len(line), 400)], "")
	}
	return lines
}

// readTail returns the last flink.LogTailSize bytes of a file, or "" on any error.
func readTail(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	size, _ := file.Seek(0, io.SeekEnd)
	text, _ := io.ReadAll(io.NewSectionReader(file, max(0, size-flink.LogTailSize), flink.LogTailSize))
	return string(text)
}
