package fatalexit_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"drey/internal/flink"
	"drey/internal/flink/process/fatalexit"
	"drey/test/harness"
	"drey/test/jartest"
	"drey/test/tier"
)

func TestAgentJarIsBuiltFromItsSource(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a JDK")
	}
	jartest.VerifyJar(t, fatalexit.File, "Premain-Class: drey.FatalExit\r\n", "--release", "8")
}

const fatalProgram = `public class Fatal {
    public static void main(String[] args) { org.apache.flink.core.security.FlinkSecurityManager.forceProcessExit(42); }
}`

func TestFatalErrorTerminatesTheProcess(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a JDK")
	}
	versions := []flink.Version{flink.DefaultVersion}
	if tier.IsExtended() {
		versions = harness.SupportedVersions
	}
	source := filepath.Join(t.TempDir(), "Fatal.java")
	harness.Check(t, os.WriteFile(source, []byte(fatalProgram), 0o600))
	for _, version := range versions {
		classpath := filepath.Join(harness.Must(harness.InstallFlink(t.Context(), version))(t).Home, "lib", "*")
		java := exec.CommandContext(t.Context(), "java", "-javaagent:"+fatalexit.File, "-cp", classpath, source)
		if output, _ := java.CombinedOutput(); java.ProcessState.ExitCode() != 42 {
			t.Errorf("Flink %s: exit code %d, expected 42\n%s", version, java.ProcessState.ExitCode(), output)
		}
	}
}
