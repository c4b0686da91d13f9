package spec_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"drey/internal/spec"
)

func parseSchedule(t *testing.T, raw string) spec.Schedule {
	t.Helper()
	return loadFile(t, fileContents{"drey.yaml": fileHeader + "gc: " + raw}).GC
}

func TestAScheduleGivesTheLatestDueTimeInUTC(t *testing.T) {
	now := time.Date(2026, 3, 4, 15, 20, 30, 0, time.FixedZone("east", 3600))
	for raw, expected := range map[string]string{
		"6h": "2026-03-04 12:00:00", "1d": "2026-03-04 00:00:00", "45s": "2026-03-04 14:20:15", "off": "0001-01-01 00:00:00",
		`"30 3 * * *"`: "2026-03-04 03:30:00", `"*/10 * * * *"`: "2026-03-04 14:20:00", `"0 15 * * SUN"`: "2026-03-01 15:00:00",
		`"0 0 31 * *"`: "2026-01-31 00:00:00", `"@hourly"`: "2026-03-04 14:00:00",
	} {
		assertEqual(t, raw+" "+parseSchedule(t, raw).Last(now).Format(time.DateTime), raw+" "+expected)
	}
}

func TestCronMatchesALinearSearch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for raw, isDue := range map[string]func(time.Time) bool{
		`"30 3 * * *"`:    func(t time.Time) bool { return t.Minute() == 30 && t.Hour() == 3 },
		`"15 */6 * * 1"`:  func(t time.Time) bool { return t.Minute() == 15 && t.Hour()%6 == 0 && t.Weekday() == time.Monday },
		`"0 22 1,30 * *"`: func(t time.Time) bool { return t.Minute() == 0 && t.Hour() == 22 && (t.Day() == 1 || t.Day() == 30) },
	} {
		schedule := parseSchedule(t, raw)
		for range 100 {
			now := time.Unix(1_750_000_000+random.Int64N(100_000_000), 0).UTC()
			expected := now.Truncate(time.Minute)
			for !isDue(expected) {
				expected = expected.Add(-time.Minute)
			}
			if actual := schedule.Last(now); !actual.Equal(expected) {
				t.Fatalf("%s at %s: actual %s, expected %s", raw, now, actual, expected)
			}
		}
	}
}

func TestAJobsRecoveryAndSavepointsReplaceTheDefaults(t *testing.T) {
	file := loadFile(t, fileContents{"drey.yaml": fileHeader + `
defaults: {jar: a.jar, savepoints: 1h, recovery: {attempts: 3}}
jobs:
  plain:
  own: {savepoints: off, recovery: {backoff: 1 min, reset-after: 1h}}
  manual: {recovery: off}`})
	assertEqual(t, file.Recovery("plain"), spec.Recovery{Attempts: 3, Backoff: 10 * time.Second, ResetAfter: 10 * time.Minute})
	assertEqual(t, file.Recovery("own"), spec.Recovery{Attempts: 10, Backoff: time.Minute, ResetAfter: time.Hour})
	assertEqual(t, file.Recovery("manual").Attempts, 0)
	assertEqual(t, file.Recovery("orphan").Attempts, 10)
	assertEqual(t, file.Savepoints("plain").Last(time.Now()).IsZero(), false)
	assertEqual(t, file.Savepoints("own").Last(time.Now()).IsZero(), true)
}

func TestInvalidServeKeysAreRejected(t *testing.T) {
	for text, expected := range map[string]string{
		"gc: daily":                             `drey.yaml:3: gc is "daily", which is not a schedule`,
		"gc: 24":                                "not a schedule",
		"gc: 100ms":                             "not a schedule",
		`gc: "61 * * * *"`:                      "not a schedule",
		`gc: "0 0 31 2 *"`:                      "not a schedule",
		`gc: "* * * * * *"`:                     "not a schedule",
		"defaults: {recovery: 5}":               "recovery takes keys such as attempts",
		"defaults: {recovery: {attempts: 101}}": "over the limit of 100",
		"defaults: {recovery: {backoff: 10}}":   "has no unit",
		"alerts: https://example.org":           "alerts takes a list",
	} {
		_, err := spec.Load(filepath.Join(writeProject(t, fileContents{"drey.yaml": fileHeader + text}), "drey.yaml"), newEnv())
		assertSpecError(t, err, expected)
	}
}

func TestOnlyAlertsReadsTheVariablesOfAlerts(t *testing.T) {
	file := loadFile(t, fileContents{"drey.yaml": fileHeader + "alerts:\n  - https://a/\n  - ${HOOK}"})
	var actual []string
	collect := func(_, address string) error {
		actual = append(actual, address)
		return nil
	}
	requireNoError(t, file.Alerts(newEnv("HOOK=https://b/\n"), collect))
	assertEqual(t, actual, []string{"https://a/", "https://b/"})
	assertSpecError(t, file.Alerts(newEnv(), collect), "drey.yaml:5: address 2 of alerts: ${HOOK} is not set")
	assertSpecError(t, file.Alerts(newEnv(), func(string, string) error { return errors.New("bad") }), "drey.yaml:4: address 1 of alerts: bad")
}

func TestAStandbyNeedsAClusterOfTheJobsOwn(t *testing.T) {
	const clusters = fileHeader + "clusters: {own: {type: local, mode: application}, shared: {type: local}, other: {type: remote, url: 'http://flink:8081'}}\n" +
		"defaults: {jar: a.jar, cluster: own, standby: full}\n"
	file := loadFile(t, fileContents{"drey.yaml": clusters + "jobs: {a: {}, b: {standby: jobmanager}, c: {cluster: shared, standby: off}}"})
	for job, expected := range map[string]string{"a": "full", "b": "jobmanager", "c": "", "orphan": ""} {
		assertEqual(t, string(file.Standby(job)), expected)
	}
	for keys, expected := range map[string]string{
		"standby: true":   `standby is "true"; write off, jobmanager or full`,
		"cluster: shared": "job a cannot have a standby on cluster shared",
		"cluster: other":  "job a cannot have a standby on cluster other",
	} {
		path := filepath.Join(t.TempDir(), "drey.yaml")
		if err := os.WriteFile(path, []byte(clusters+"jobs: {a: {"+keys+"}}"), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := spec.Load(path, os.LookupEnv); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: the error is %v, expected %s", keys, err, expected)
		}
	}
}
