package test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"drey/test/harness"
	"drey/test/mysqltest"
	"drey/test/tier"
)

func TestPipelineExampleLosesNoChangeInUpgradeOrKill(t *testing.T) {
	tier.RequireExtended(t)
	const password = `hu"sh: #hush`
	p, ctx := harness.New(t), t.Context()
	database := harness.Must(mysqltest.Start(ctx, t.TempDir()))(t)
	t.Cleanup(database.Stop)
	harness.Check(t, database.Execute(ctx, "CREATE USER flink IDENTIFIED BY '"+password+"'; GRANT ALL ON *.* TO flink; "+
		"CREATE DATABASE shop; CREATE TABLE shop.orders (id INT PRIMARY KEY, cents INT); INSERT INTO shop.orders VALUES (1, 0)"))
	p.Env = append(p.Env, "MYSQL_PORT="+database.Port, "MYSQL_PASSWORD="+password)
	copyExampleProject(p, "cdc")

	// A pipeline that lost its state would read the table again, and miss the values in between.
	cents := 0
	updateOrder := func() {
		for range 3 {
			cents++
			harness.Check(t, database.Execute(ctx, fmt.Sprintf("UPDATE shop.orders SET cents = %d", cents)))
		}
	}
	var printed string
	waitForChanges := func() {
		t.Helper()
		directory := p.ListClusters()[0].Dir
		p.WaitUntil(fmt.Sprint("the value ", cents), func() bool {
			printed = ""
			for _, path := range harness.Must(filepath.Glob(filepath.Join(directory, "..", "*", "log", "taskmanager*")))(t) {
				printed += string(harness.Must(os.ReadFile(path))(t))
			}
			return strings.Contains(printed, fmt.Sprintf("after=[1, %d]", cents))
		})
		for value := 1; value <= cents; value++ {
			if change := fmt.Sprintf("before=[1, %d], after=[1, %d]", value-1, value); !strings.Contains(printed, change) {
				t.Fatalf("the change %s is lost", change)
			}
		}
	}

	p.Run("up")
	waitForChanges()
	updateOrder()
	waitForChanges()

	p.WriteFile("mirror.yaml", strings.Replace(p.ReadFile("mirror.yaml"), "name: mirror", "name: mirror\n  parallelism: 2", 1))
	upgrade := p.Start("up")
	for !upgrade.HasExited() {
		updateOrder()
	}
	upgrade.ExpectExit(0, "running as run 2")
	waitForChanges()
	assertEqual(t, "changes after the upgrade", len(regexp.MustCompile(`op=(INSERT|UPDATE)`).FindAllString(printed, -1)), cents+1)

	p.KillProcess("jobmanager")
	updateOrder()
	p.Run("restart", "mirror")
	waitForChanges()
	assertEqual(t, "reads of the table", strings.Count(printed, "op=INSERT"), 1)

	harness.Check(t, filepath.WalkDir(p.State, func(path string, _ fs.DirEntry, _ error) error {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), "#hush") { // A directory has no content.
			t.Errorf("%s contains the password", path)
		}
		return nil
	}))
}
