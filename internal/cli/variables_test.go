package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const hostJob = `orders: {args: ["${DB_HOST}"]}`

func (p *fakeProject) getKeyPath() string {
	return filepath.Join(os.Getenv("XDG_CONFIG_HOME"), "drey/keys/shop")
}

func (p *fakeProject) switchUser() { p.Setenv("XDG_CONFIG_HOME", p.TempDir()) }

func TestRecordedReleasesRunWithTheirDeployedValues(t *testing.T) {
	p := newFakeProject(t, hostJob)
	t.Setenv("DB_HOST", "first-host")
	p.expectExit(exitSuccess, "up", "created the key "+p.getKeyPath())
	if info, err := os.Stat(p.getKeyPath()); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the key file is %v (%v), expected mode 0600", info, err)
	}
	t.Setenv("DB_HOST", "second-host")
	p.expectExit(exitSuccess, "restart orders")
	p.expectRun("orders", 2, "first-host")
	p.expectExit(exitSuccess, "up")
	p.expectRun("orders", 3, "second-host")

	key, err := os.ReadFile(p.getKeyPath())
	p.requireNoError(err)
	p.switchUser()
	p.expectExit(exitRejected, "rollback orders", "${DB_HOST} differs from the deployed value", "$DREY_KEY")
	t.Setenv("DREY_KEY", "AGE-SECRET-KEY-1MISTYPED")
	p.expectExit(exitRejected, "rollback orders", "$DREY_KEY is not a project key")
	t.Setenv("DREY_KEY", string(key))
	p.expectExit(exitSuccess, "rollback orders")
	p.expectRun("orders", 4, "first-host")
	p.expectNotStored("first-host", "second-host", "AGE-SECRET-KEY")
}

func TestPlanAndUpWarnWhenARollbackWouldLackItsValues(t *testing.T) {
	p := newFakeProject(t, hostJob)
	t.Setenv("DB_HOST", "first-host")
	p.expectExit(exitSuccess, "up")
	p.switchUser()
	t.Setenv("DB_HOST", "second-host")
	t.Setenv("PATH", "") // Without Java, plan does not build the job.
	t.Setenv("JAVA_HOME", "")
	p.expectExit(exitSuccess, "plan", "cannot roll it back: ${DB_HOST} differs")
	p.expectExit(exitSuccess, "up", "cannot roll it back: ${DB_HOST} differs")

	// That release is encrypted for this user's own key too.
	t.Setenv("DB_HOST", "third-host")
	p.expectExit(exitSuccess, "restart orders")
	p.expectRun("orders", 3, "second-host")
}

func TestAFormat1ReleaseRunsOnMatchingValuesAndUpEncryptsThem(t *testing.T) {
	p := newFakeProject(t, hostJob)
	t.Setenv("DB_HOST", "first-host")
	p.expectExit(exitSuccess, "up")
	p.downgradeJournal("encrypted")
	p.requireNoError(os.Remove("state/shop/_key.pub"))
	p.switchUser()

	t.Setenv("DB_HOST", "second-host")
	p.expectExit(exitRejected, "restart orders", "the release was stored without its values")
	t.Setenv("DB_HOST", "first-host")
	p.expectExit(exitSuccess, "up", "running as run 1")
	t.Setenv("DB_HOST", "second-host")
	p.expectExit(exitSuccess, "restart orders")
	p.expectRun("orders", 2, "first-host")
}

func TestUpEncryptsTheValuesAgainWhenTheProjectKeyIsReplaced(t *testing.T) {
	p := newFakeProject(t, hostJob)
	t.Setenv("DB_HOST", "first-host")
	p.expectExit(exitSuccess, "up")
	p.switchUser()
	p.requireNoError(os.Remove("state/shop/_key.pub"))
	p.expectExit(exitSuccess, "up", "running as run 1")
	p.requireNoError(os.Unsetenv("DB_HOST"))
	p.expectExit(exitSuccess, "restart orders")
	p.expectRun("orders", 2, "first-host")
}

func TestUpWorksWithoutAHomeDirectory(t *testing.T) {
	p := newFakeProject(t, hostJob)
	t.Setenv("DB_HOST", "first-host")
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("HOME", "")
	p.expectExit(exitSuccess, "up", "cannot create a key")
	p.expectExit(exitSuccess, "restart orders")
	p.expectRun("orders", 2, "first-host")
}

func TestEveryOutputRedactsEveryJobsSecrets(t *testing.T) {
	p := newFakeProject(t, `orders: , billing: {args: ["${PASSWORD}"], config: {db.password: typed-into-the-file}}`)
	for _, password := range []string{"oldest p@ss", "older p@ss", "old p@ss", "-----BEGIN KEY-----\nc2VjcmV0IGtleQ\n"} {
		t.Setenv("PASSWORD", password)
		p.expectExit(exitSuccess, "up")
	}
	p.requireNoError(os.Unsetenv("PASSWORD"))
	p.flink.ThrowException(p.getStatus("billing").FlinkJobID, "SQLException: oldest p@ss, jdbc://db?password=older+p%40ss")
	p.failJob("orders", "SQLException: typed-into-the-file is not c2VjcmV0IGtleQ")

	output := p.expectExit(exitSuccess, "logs orders", "SQLException: ${PASSWORD}, jdbc://db?password=${PASSWORD}", "(hidden) is not ${PASSWORD}")
	for _, line := range []string{"status orders", "status billing --json", "list", "stop orders", "history orders", "logs orders --run 1"} {
		output += p.expectExit(exitSuccess, line)
	}
	for _, secret := range []string{"p@ss", "c2VjcmV0IGtleQ", "typed-into-the-file"} {
		if strings.Contains(output, secret) {
			t.Errorf("the output contains %q:\n%s", secret, output)
		}
	}
	p.expectNotStored("p@ss", "c2VjcmV0IGtleQ")
}

func TestTextThatCannotBeRedactedIsWithheld(t *testing.T) {
	p := newFakeProject(t, `orders: , billing: {args: ["${PASSWORD}"]}`)
	t.Setenv("PASSWORD", "correct horse")
	p.expectExit(exitSuccess, "up")
	p.failJob("billing", "SQLException: cannot log in with correct horse")
	p.requireNoError(os.Unsetenv("PASSWORD"))
	p.switchUser()

	p.expectExit(exitRejected, "logs orders", "a secret of billing", "--yes")
	p.expectExit(exitSuccess, "logs orders --yes", "correct horse")
	if output := p.expectExit(exitSuccess, "status billing", "SQLException (message withheld"); strings.Contains(output, "horse") {
		t.Errorf("status shows the secret:\n%s", output)
	}
	p.expectExit(exitSuccess, "stop billing")
	p.expectNotStored("horse")
}
