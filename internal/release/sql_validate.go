package release

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"drey/internal/flink"
	"drey/internal/yamltree"
)

const (
	dmlSyncKey = "table.dml-sync"
	dialectKey = "table.sql-dialect"
	keyPattern = `\s*(?:'([^']*)'|([^\s=']+))`
)

var (
	setPattern       = compilePrefixLazily(`SET\b` + keyPattern + `\s*=\s*(?:'(.*)'|(\S+))$`)
	resetPattern     = compilePrefixLazily(`RESET\b(?:` + keyPattern + `)?$`)
	removeJarPattern = compilePrefixLazily(`REMOVE\s+JAR\b`)
	// noEffectPattern matches the statements that only print or that cannot affect a job that has been submitted.
	noEffectPattern = compilePrefixLazily(`(?:SET|RESET|HELP|CLEAR|SHOW|DESC|DESCRIBE|EXPLAIN|REMOVE\s+JAR)\b`)

	sideEffectPattern        = compilePrefixLazily(`CALL\b|DELETE\b|UPDATE\b|TRUNCATE\b|ANALYZE\b|STOP\s+JOB\b`)
	compiledPlanPattern      = compilePrefixLazily(`(?:COMPILE|EXECUTE|COMPILE\s+AND\s+EXECUTE)\s+PLAN\b`)
	materializedTablePattern = compilePrefixLazily(`(?:CREATE|ALTER|CREATE\s+OR\s+ALTER|DROP)\s+MATERIALIZED\s+TABLE\b`)
)

// Setting is a SET statement.
type Setting struct {
	Key, Value string
	Line       int
}

func (s Statement) isJob() bool {
	return insertPattern().MatchString(s.Text) || createTableAsPattern().MatchString(s.getTopLevelText())
}

// applySetting applies the statement to settings if it is a SET or a RESET.
func (s Statement) applySetting(settings map[string]Setting) {
	if match := setPattern().FindStringSubmatch(s.Text); match != nil {
		key := strings.TrimSpace(match[1] + match[2])
		settings[key] = Setting{key, strings.TrimSpace(strings.ReplaceAll(match[3], "''", "'") + match[4]), s.Line}
	} else if match := resetPattern().FindStringSubmatch(s.Text); match != nil {
		key := strings.TrimSpace(match[1] + match[2])
		maps.DeleteFunc(settings, func(name string, _ Setting) bool { return key == "" || name == key })
	}
}

// GetSettings returns the SETs that are in effect for the first job of the statements, in the order of their lines.
func GetSettings(statements []Statement) []Setting {
	settings := map[string]Setting{}
	for _, statement := range statements {
		if statement.isJob() {
			break
		}
		statement.applySetting(settings)
	}
	return slices.SortedFunc(maps.Values(settings), func(a, b Setting) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Key, b.Key))
	})
}

// Validate rejects a script that would behave differently as one job than in Flink's SQL client. config holds the values
// that RESET restores. Only new scripts are validated, so that a stored release can always resume.
func (s Script) Validate(config flink.Config) error {
	settings := map[string]Setting{}
	getValue := func(settings map[string]Setting, key string) string { return cmp.Or(settings[key].Value, config[key]) }
	var jobSettings map[string]Setting // those of the first INSERT
	var job, awaitedJob, removal Statement
	for i, statement := range s.Statements {
		if err := statement.checkSupported(); err != nil {
			return err
		}
		if awaitedJob.Text != "" && !s.continuesSet[i] && !noEffectPattern().MatchString(statement.Text) {
			return scriptErrorf(statement.Line, "%s makes this statement wait for the job at line %d, and drey runs a script as one job; "+
				"move it to another job, or remove %[1]s if the order does not matter", dmlSyncKey, yamltree.GetLineInFile(awaitedJob.Line))
		}
		if removeJarPattern().MatchString(statement.Text) {
			removal = statement
		}
		statement.applySetting(settings)
		if !statement.isJob() {
			continue
		}
		if removal.Text != "" {
			return scriptErrorf(removal.Line, "REMOVE JAR cannot take a jar out of a job's class path; remove it and its ADD JAR")
		}
		if jobSettings == nil {
			job, jobSettings = statement, maps.Clone(settings)
		}
		for _, key := range append(slices.Sorted(maps.Keys(settings)), slices.Sorted(maps.Keys(jobSettings))...) {
			if affectsJob(key) && getValue(settings, key) != getValue(jobSettings, key) {
				return scriptErrorf(statement.Line, "%s differs between this INSERT and the one at line %d, and all INSERTs run as one job; "+
					"SET it before the first, use a hint, or move one INSERT to another job", key, yamltree.GetLineInFile(job.Line))
			}
		}
		if strings.EqualFold(getValue(settings, dmlSyncKey), "true") {
			awaitedJob = statement
		}
	}
	return s.checkTrailingSets(jobSettings)
}

// checkTrailingSets rejects a SET after the last job, which would change a job that the SQL client has submitted by then.
func (s Script) checkTrailingSets(jobSettings map[string]Setting) error {
	for _, statement := range slices.Backward(s.Statements) {
		if statement.isJob() {
			break
		}
		for _, setting := range GetSettings([]Statement{statement}) {
			if affectsJob(setting.Key) && setting.Value != jobSettings[setting.Key].Value {
				return scriptErrorf(setting.Line, "this SET of %s follows the last INSERT, so it applies to nothing; "+
					"move it before the first INSERT, or remove it", setting.Key)
			}
		}
	}
	return nil
}

// affectsJob is false for the settings of the client and the parser, and for the job's name.
func affectsJob(key string) bool {
	isClientSetting := strings.HasPrefix(key, "sql-client.") || strings.HasPrefix(key, "table.display.") || key == dmlSyncKey
	return !isClientSetting && key != dialectKey && !flink.PipelineName.HasName(key)
}

func (s Statement) checkSupported() error {
	formatKeywords := func(text string) string { return strings.ToUpper(strings.Join(strings.Fields(text), " ")) }
	if match := sideEffectPattern().FindString(s.Text); match != "" {
		return scriptErrorf(s.Line, "%s would run again at every plan, upgrade and recovery, while the old run still runs; "+
			"run it once with Flink's SQL client, and remove it here", formatKeywords(match))
	}
	if match := compiledPlanPattern().FindString(s.Text); match != "" {
		return scriptErrorf(s.Line, "%s uses a plan file that is not part of the release; write the INSERT itself, "+
			"and drey keeps its state across edits", formatKeywords(match))
	}
	if materializedTablePattern().MatchString(s.Text) {
		return scriptErrorf(s.Line, "a materialized table's job belongs to Flink's SQL gateway; write CREATE TABLE and INSERT INTO")
	}
	return nil
}
