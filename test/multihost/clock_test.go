package multihost

import (
	"encoding/binary"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"drey/test/fixture"
	"drey/test/harness"
)

const skewFileVariable = "DREY_TEST_SKEW_FILE"

// skewSource is added to package time. It maps the file that skewFileVariable names, so a change applies to running processes.
const skewSource = `package time

import (
	"syscall"
	"unsafe"
)

var skewSeconds = func() *int64 {
	path, _ := syscall.Getenv("` + skewFileVariable + `")
	descriptor, _ := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	content, err := syscall.Mmap(descriptor, 0, 8, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		panic(err)
	}
	return (*int64)(unsafe.Pointer(&content[0]))
}()
`

// skewedClock is the wall clock of a drey binary. Linux has no namespace for the wall clock, and libfaketime does not
// affect a static binary.
type skewedClock struct {
	binary string
	file   *os.File
}

// buildWithSkewedClock builds drey with a patched time.Now. Its processes need getVariable in their environment.
func buildWithSkewedClock(t testing.TB) skewedClock {
	t.Helper()
	directory := t.TempDir()
	writeFile := func(name, content string) string {
		harness.Check(t, os.WriteFile(filepath.Join(directory, name), []byte(content), 0o644))
		return filepath.Join(directory, name)
	}
	root := strings.TrimSpace(string(harness.Must(exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output())(t)))
	timePath := filepath.Join(root, "src", "time", "time.go")
	const clockRead = "sec, nsec, mono := runtimeNow()"
	source := strings.Replace(string(harness.Must(os.ReadFile(timePath))(t)), clockRead, clockRead+"; sec += *skewSeconds", 1)
	assertEqual(t, "time.Now is patched", strings.Contains(source, "skewSeconds"), true)
	overlay := harness.Must(json.Marshal(keys{"Replace": keys{
		timePath: writeFile("time.go", source), filepath.Join(root, "src", "time", "skew.go"): writeFile("skew.go", skewSource),
	}}))(t)

	clock := skewedClock{filepath.Join(directory, "drey"), harness.Must(os.Create(filepath.Join(directory, "skew")))(t)}
	t.Cleanup(func() { harness.Check(t, clock.file.Close()) })
	harness.Check(t, clock.setSkew(0))
	build := exec.CommandContext(t.Context(), "go", "build", "-overlay", writeFile("overlay.json", string(overlay)), "-o", clock.binary, "drey/cmd/drey")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	harness.Check(t, fixture.Run(build))
	return clock
}

func (c skewedClock) getVariable() string { return skewFileVariable + "=" + c.file.Name() }

func (c skewedClock) setSkew(skew time.Duration) error {
	_, err := c.file.WriteAt(binary.NativeEndian.AppendUint64(nil, uint64(skew/time.Second)), 0)
	return err
}
