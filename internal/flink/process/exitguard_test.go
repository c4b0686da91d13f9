package process

import (
	"slices"
	"testing"

	"drey/internal/flink"
	"drey/test/jartest"
)

func TestExitGuardJarIsBuiltFromItsSource(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a JDK")
	}
	jartest.VerifyJar(t, exitGuardFile, "Premain-Class: drey.ExitGuard\r\nCan-Retransform-Classes: true\r\n", "--release", "24")
}

func TestExitGuardReplacesTheSecurityManager(t *testing.T) {
	for _, testCase := range []struct {
		setup    ClusterSetup
		expected bool
	}{
		{ClusterSetup{Java: 25, IsSession: true}, true},
		{ClusterSetup{Java: 25, IsSession: true, Config: flink.Config{interceptExitKey: "THROW"}}, true},
		{ClusterSetup{Java: 25, IsSession: true, Config: flink.Config{interceptExitKey: "DISABLED"}}, false},
		{ClusterSetup{Java: 25}, false},
		{ClusterSetup{Java: 21, IsSession: true}, false},
		{ClusterSetup{Java: UnknownJava, IsSession: true}, false},
	} {
		testCase.setup.Version = flink.DefaultVersion
		command, err := testCase.setup.BuildCommand(TaskManager, "conf", "log")
		files, filesErr := testCase.setup.RenderConfigFiles()
		if err != nil || filesErr != nil {
			t.Fatal(err, filesErr)
		}
		hasOption, hasFile := slices.Contains(command.JVMOptions, "-javaagent:conf/exit-guard.jar"), files[exitGuardFile] != nil
		if hasOption != testCase.expected || hasFile != testCase.expected || testCase.expected && testCase.setup.buildConfig()[interceptExitKey] != "" {
			t.Errorf("%+v: has the option: %t, has the jar: %t, expected %t", testCase.setup, hasOption, hasFile, testCase.expected)
		}
	}
}
