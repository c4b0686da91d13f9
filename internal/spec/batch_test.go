package spec_test

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"drey/internal/release"
)

func TestDailyScheduleIsDueOnceADayAcrossClockChanges(t *testing.T) {
	rapid.Check(t, func(property *rapid.T) {
		cron := rapid.SampledFrom([]string{"30 2 * * *", "0 0 * * *", "59 1 * * *", "0 3 * * *"}).Draw(property, "cron")
		start := rapid.SampledFrom([]string{"2027-03-26", "2027-10-29", "2027-03-12", "2027-11-05", "2027-09-03"}).Draw(property, "start")
		zone := rapid.SampledFrom([]string{"Europe/Zurich", "America/New_York", "America/Santiago", "America/Havana", "UTC"}).Draw(property, "zone")
		schedule := loadFile(t, fileContents{"drey.yaml": fileHeader + "jobs: {a: {jar: a.jar, schedule: '" + cron + "', time-zone: " + zone + "}}"}).Schedule("a")
		now, err := time.Parse(time.DateOnly, start)
		requireNoError(t, err)
		last := schedule.Last(now)
		for range 4 * 48 {
			now = now.Add(30 * time.Minute)
			// As in the journal, only a later time counts.
			if due := schedule.Last(now); due.After(last) {
				if due.After(now) || now.Sub(due) > 90*time.Minute || due.YearDay() != last.YearDay()+1 {
					property.Fatalf("at %s the time %s follows %s", now, due, last)
				}
				last = due
			}
		}
		if now.Sub(last) > 25*time.Hour {
			property.Fatalf("at %s the last due time is %s", now, last)
		}
	})
}

func TestSkippedTimeIsDueAnHourLater(t *testing.T) {
	for zone, expected := range map[string]string{"Europe/Zurich": "2027-03-28T03:30:00+02:00", "America/New_York": "2027-03-14T03:30:00-04:00"} {
		schedule := loadFile(t, fileContents{"drey.yaml": fileHeader + "jobs: {a: {jar: a.jar, schedule: '30 2 * * *', time-zone: " + zone + "}}"}).Schedule("a")
		due, err := time.Parse(time.RFC3339, expected)
		requireNoError(t, err)
		assertEqual(t, schedule.Last(due).Format(time.RFC3339), expected)
		assertEqual(t, schedule.Last(due.Add(-time.Minute)).Day(), due.Day()-1)
	}
}

func TestBatchScriptRunsItsStatementsInSequence(t *testing.T) {
	f := loadFile(t, fileContents{
		"drey.yaml": fileHeader + "jobs: {a: {sql: a.sql, args: [day=default], schedule: '@daily'}, b: {sql: b.sql}}",
		"a.sql": "CREATE TABLE t AS SELECT '${day}';\nSET 'a' = 'b';\nBEGIN STATEMENT SET;\nINSERT INTO u SELECT 1;\nEXECUTE INSERT INTO v SELECT 2;\nEND;\n" +
			"TRUNCATE TABLE t;\nINSERT INTO w SELECT '${DREY_SCHEDULED_DATE}'",
		"b.sql": "TRUNCATE TABLE t;\nINSERT INTO t SELECT 1",
	})
	local, err := f.ResolveRun(t.Context(), "a", newEnv(), map[string]string{"day": "it's", release.ScheduledDateArgument: "2027-01-02"})
	requireNoError(t, err)
	assertEqual(t, local.Release.FormatArguments(), "DREY_SCHEDULED_DATE=2027-01-02 day=it's")
	assertEqual(t, local.Release.HasVariables(), false)
	var statements []string
	for _, statement := range expandRelease(t, local).Statements {
		statements = append(statements, statement.Text)
	}
	assertEqual(t, statements, []string{
		"CREATE TABLE t AS SELECT 'it''s'", "SET 'a' = 'b'", "EXECUTE STATEMENT SET BEGIN\nINSERT INTO u SELECT 1;\nINSERT INTO v SELECT 2;\nEND",
		"TRUNCATE TABLE t", "INSERT INTO w SELECT '2027-01-02'",
	})

	_, err = f.ResolveRun(t.Context(), "a", newEnv(), map[string]string{"dya": "x"})
	assertSpecError(t, err, "job a does not use --arg dya")
	_, err = f.ResolveRun(t.Context(), "b", newEnv(), nil)
	assertSpecError(t, err, "b.sql:1: this statement precedes the first INSERT")
}
