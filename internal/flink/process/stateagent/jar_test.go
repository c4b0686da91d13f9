package stateagent_test

import (
	"path/filepath"
	"testing"

	"drey/internal/flink/process/stateagent"
	"drey/test/harness"
	"drey/test/jartest"
)

func TestAgentJarIsBuiltFromItsSource(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a JDK")
	}
	libraries := filepath.Join(harness.Must(harness.InstallFlink(t.Context(), "1.18.1"))(t).Home, "lib", "*")
	jartest.VerifyJar(t, stateagent.File, "Premain-Class: drey.StateAgent\r\nCan-Retransform-Classes: true\r\n", "--release", "8", "-cp", libraries)
}
