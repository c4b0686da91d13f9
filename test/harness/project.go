package harness

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"drey/internal/cluster"
	"drey/internal/cluster/local"
	"drey/internal/flink"
	"drey/internal/observe"
	"drey/test/wait"
)

const waitTimeout = 2 * time.Minute

// Project is a directory with a job file and counter.jar. Its name is unique among tests.
type Project struct {
	T    testing.TB
	Name string
	Dir  string
	// State and Flink take effect when the job file is next written.
	State string
	Flink flink.Version
	// Env is added to every command's environment.
	Env []string
}

// New creates a project, or skips the test under -short. The project's local clusters are killed when the test ends.
func New(t testing.TB) *Project {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a JVM")
	}
	// The name tests paths with spaces and non-ASCII characters.
	dir := filepath.Join(Must(filepath.EvalSymlinks(t.TempDir()))(t), "my café")
	p := &Project{T: t, Name: "t" + strings.ToLower(rand.Text()[:8]), Dir: dir, State: filepath.Join(dir, "state"), Flink: Version()}
	p.WriteFile("counter.jar", string(Must(os.ReadFile(Must(buildCounterOnce())(t)))(t)))
	t.Cleanup(p.KillClusters)
	return p
}

// Path returns a path in the project's directory.
func (p *Project) Path(names ...string) string { return filepath.Join(p.Dir, filepath.Join(names...)) }

// WriteFile writes a file of the project.
func (p *Project) WriteFile(name, content string) {
	p.T.Helper()
	Check(p.T, os.MkdirAll(filepath.Dir(p.Path(name)), 0o755))
	Check(p.T, os.WriteFile(p.Path(name), []byte(content), 0o644))
}

// ReadFile reads a file of the project.
func (p *Project) ReadFile(name string) string {
	p.T.Helper()
	return string(Must(os.ReadFile(p.Path(name)))(p.T))
}

// RemoveFile deletes a file of the project.
func (p *Project) RemoveFile(name string) {
	p.T.Helper()
	Check(p.T, os.RemoveAll(p.Path(name)))
}

// Map is a section of a job file.
type Map = map[string]any

// NewLocalCluster returns the job file section of a local cluster.
func NewLocalCluster(mode cluster.Mode) Map { return Map{"type": "local", "mode": mode} }

// NewRemoteCluster returns the job file section of the existing session at url.
func NewRemoteCluster(url string) Map { return Map{"type": "remote", "url": url} }

// NewCounterJob returns a job of counter.jar that writes to out/OUTPUT. java/Counter.java lists the arguments.
func (p *Project) NewCounterJob(output string, args ...string) Map {
	return Map{
		"jar": "counter.jar", "display-name": p.Name + " " + output, "checkpoint-interval": "300ms",
		"args": append([]string{"out=file://" + p.Path("out", output)}, args...),
	}
}

// With returns a copy of section in which key is set to value.
func With(section Map, key string, value any) Map {
	copied := Map{key: value}
	for k, v := range section {
		if k != key {
			copied[k] = v
		}
	}
	return copied
}

// WriteJobs writes a job file whose jobs all run on one cluster.
func (p *Project) WriteJobs(target, jobs Map) {
	p.T.Helper()
	p.WriteJobFile(Map{"clusters": Map{"main": target}, "jobs": jobs})
}

// WriteJobFile writes a job file with the given top-level keys.
func (p *Project) WriteJobFile(keys Map) {
	p.T.Helper()
	file := With(With(With(keys, "project", p.Name), "state", p.State), "flink", Map{"version": p.Flink})
	p.WriteFile("drey.yaml", string(Must(json.MarshalIndent(file, "", "  "))(p.T)))
}

// Process is a started drey command.
type Process struct {
	*exec.Cmd
	project        *Project
	stdout, stderr lockedBuffer
	exited         chan struct{}
}

type lockedBuffer struct {
	mutex sync.Mutex
	bytes bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.bytes.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.bytes.String()
}

// Start starts a drey command in the project's directory. It is killed when the test ends.
func (p *Project) Start(args ...string) *Process {
	p.T.Helper()
	return p.startProcess(p.Env, Must(buildDreyOnce())(p.T), args...)
}

// StartScript is Start for a shell script that calls drey.
func (p *Project) StartScript(name string, args ...string) *Process {
	p.T.Helper()
	path := "PATH=" + filepath.Dir(Must(buildDreyOnce())(p.T)) + ":" + os.Getenv("PATH")
	return p.startProcess(append(slices.Clone(p.Env), path), "sh", append([]string{name}, args...)...)
}

func (p *Project) startProcess(env []string, program string, args ...string) *Process {
	p.T.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*waitTimeout)
	command := &Process{Cmd: exec.CommandContext(ctx, program, args...), project: p, exited: make(chan struct{})}
	command.Dir, command.Env = p.Dir, append(os.Environ(), env...)
	command.Stdout, command.Stderr = &command.stdout, &command.stderr
	Check(p.T, command.Start())
	go func() {
		_ = command.Wait() // ProcessState has the result.
		close(command.exited)
	}()
	p.T.Cleanup(func() {
		cancel()
		<-command.exited
	})
	return command
}

// Output returns the command's standard error and standard output so far.
func (p *Process) Output() string { return p.stderr.String() + p.stdout.String() }

// WaitForOutput waits until the command has printed a text.
func (p *Process) WaitForOutput(text string) {
	p.project.T.Helper()
	hasText := func() bool { return strings.Contains(p.Output(), text) }
	if err := wait.Until(p.project.T.Context(), waitTimeout, time.Millisecond, hasText); err != nil {
		p.project.T.Fatalf("wait for drey %s to print %q: %v\n%s", p.Args[1:], text, err, p.Output())
	}
}

// HasExited reports whether the process has exited.
func (p *Process) HasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Kill sends SIGKILL and waits for the process to exit.
func (p *Process) Kill() {
	_ = p.Process.Kill() // It may have exited already.
	p.WaitForExit()
}

// Result is the exit code and the output of a command.
type Result struct {
	ExitCode       int
	Stdout, Stderr string
}

// WaitForExit waits for the process, and logs its output unless that is JSON.
func (p *Process) WaitForExit() Result {
	<-p.exited
	if args := strings.Join(p.Args[1:], " "); !strings.Contains(args, "--json") {
		p.project.T.Logf("%s drey %s: exit %d\n%s", time.Now().Format("15:04:05.000"), args, p.ProcessState.ExitCode(), p.Output())
	}
	return Result{p.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
}

// ExpectExit waits for the process, and fails the test unless it exits with code and its output contains all texts.
func (p *Process) ExpectExit(code int, texts ...string) Result {
	p.project.T.Helper()
	result := p.WaitForExit()
	if result.ExitCode != code {
		p.project.T.Fatalf("drey %s: exit code %d, expected %d\n%s", p.Args[1:], result.ExitCode, code, p.Output())
	}
	for _, text := range texts {
		if !strings.Contains(p.Output(), text) {
			p.project.T.Fatalf("drey %s did not print %q:\n%s", p.Args[1:], text, p.Output())
		}
	}
	return result
}

// Run runs a command that must succeed, and returns its standard output.
func (p *Project) Run(args ...string) string {
	p.T.Helper()
	return p.Start(args...).ExpectExit(0).Stdout
}

// RunJSON runs a command with --json and decodes what it prints.
func (p *Project) RunJSON(result any, args ...string) {
	p.T.Helper()
	Check(p.T, json.Unmarshal([]byte(p.Run(append(args, "--json")...)), result))
}

// GetStatus returns the result of drey status.
func (p *Project) GetStatus(job string) observe.Status {
	p.T.Helper()
	var status observe.Status
	p.RunJSON(&status, "status", job)
	return status
}

// WaitUntil polls condition. After waitTimeout it logs the jobs' status and next steps, and fails the test.
func (p *Project) WaitUntil(description string, condition func() bool) {
	p.T.Helper()
	// Cleanup functions also wait, after the test's context is cancelled.
	if err := wait.Until(context.Background(), waitTimeout, 50*time.Millisecond, condition); err != nil {
		p.Start("list").WaitForExit()
		p.Start("plan").WaitForExit()
		p.T.Fatalf("wait for %s: %v", description, err)
	}
}

// WaitForState waits until drey status reports state for job.
func (p *Project) WaitForState(job, state string) {
	p.T.Helper()
	p.WaitUntil(fmt.Sprintf("%s to be %s", job, state), func() bool { return string(p.GetStatus(job).State) == state })
}

// WaitForCheckpoints waits until job has completed count more snapshots.
func (p *Project) WaitForCheckpoints(job string, count int) {
	p.T.Helper()
	last := p.GetStatus(job).LatestSnapshot
	p.WaitUntil("checkpoints of "+job, func() bool {
		if latest := p.GetStatus(job).LatestSnapshot; latest != last {
			last, count = latest, count-1
		}
		return count == 0
	})
}

// ListClusters returns the project's live local clusters.
func (p *Project) ListClusters() []cluster.DiscoveredInstance {
	p.T.Helper()
	return Must(local.New(p.Name, func(string) {}).ListInstances(context.Background(), cluster.Spec{}))(p.T)
}

// KillClusters kills the processes of the project's local clusters.
func (p *Project) KillClusters() {
	p.T.Helper()
	for _, found := range p.ListClusters() {
		Check(p.T, local.New(p.Name, func(string) {}).Terminate(context.Background(), found.Instance))
	}
}

// KillProcess sends SIGKILL to the process with role in the project's only local cluster, and waits for it to exit.
func (p *Project) KillProcess(role string) {
	p.T.Helper()
	p.TerminateProcess(role, syscall.SIGKILL)
}

// TerminateProcess is KillProcess with another signal.
func (p *Project) TerminateProcess(role string, signal syscall.Signal) {
	p.T.Helper()
	instance := p.ListClusters()[0].Instance
	p.SignalProcess(role, signal)
	p.WaitUntil("the termination of "+role, func() bool {
		status := Must(local.New(p.Name, func(string) {}).GetStatus(context.Background(), instance))(p.T)
		return status.TaskManagerMissing || status.State != cluster.StateRunning
	})
}

// SignalProcess sends signal to the process with role in the project's only local cluster.
func (p *Project) SignalProcess(role string, signal syscall.Signal) {
	p.T.Helper()
	marker := "-Ddrey.cluster=" + p.ListClusters()[0].ID
	for _, candidate := range Must(process.Processes())(p.T) {
		if line, _ := candidate.Cmdline(); strings.Contains(line, marker) && strings.Contains(line, "-Ddrey.role="+role) {
			Check(p.T, candidate.SendSignal(signal))
			return
		}
	}
	p.T.Fatalf("no process has role %s", role)
}
