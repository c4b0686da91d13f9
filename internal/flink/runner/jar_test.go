package runner

import (
	"path/filepath"
	"testing"

	"drey/internal/flink"
	"drey/internal/flink/dist"
	"drey/internal/flink/process/stateagent"
	"drey/test/jartest"
)

func TestJarIsBuiltFromItsSource(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a JDK")
	}
	oldest, err := dist.FindOrInstall(t.Context(), flink.Runtime{Version: "1.18.1"}, func(line string) { t.Log(line) })
	if err != nil {
		t.Fatal(err)
	}
	// Java 8 is the oldest that a supported cluster runs.
	classpath := filepath.Join(oldest.Home, "lib", "*") + ":" + filepath.Join("..", "process", "stateagent", stateagent.File)
	jartest.VerifyJar(t, "runner.jar", "Main-Class: "+MainClass+"\r\n", "--release", "8", "-cp", classpath)
}
