package yarn

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"drey/internal/flink/process"
	"drey/internal/lazyregexp"
)

// A NodeManager replaces its own markers in every variable and command, and then writes them unescaped between
// double quotes in a shell script.
const logDirMarker = "<LOG_DIR>"

var (
	quotedEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")
	markerEscapes = strings.NewReplacer("{", `{""`, "}", `}""`, "<", `<""`)
)

// escapeValue escapes a variable's value so that a NodeManager passes it on unchanged.
func escapeValue(text string) string { return markerEscapes.Replace(quotedEscapes.Replace(text)) }

// escapeCommand is escapeValue for a command, in which the NodeManager still replaces logDirMarker.
func escapeCommand(command string) string {
	return strings.ReplaceAll(escapeValue(command), escapeValue(logDirMarker), logDirMarker)
}

func quoteShellWord(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// The user's variables are in a file that each container sources before it starts Java. YARN would expand its own variables,
// and copy them into the container's logs.
const envKey = "drey-env.sh"

//go:embed watchdog.sh
var watchdogScript string

// buildStartScript completes the user's yarn.container-start-command-template, which may be empty.
func buildStartScript(template string, role process.Role, size containerSize) string {
	template = cmp.Or(template, defaultTemplate)
	// An intermediate shell would exit at the first signal, and YARN would consider the container terminated.
	if strings.HasPrefix(template, "%java%") {
		template = "exec " + template
	}
	if role == process.TaskManager {
		template = "{ drey_watch_job_manager %args% >/dev/null 2>&1 & } && " + template
	}
	// YARN's diagnostics quote the end of a file only if its name has "stderr" in it.
	redirects := fmt.Sprintf("1>'%[1]s/%[2]s.out' 2>'%[1]s/%[2]s.stderr'", logDirMarker, role)
	return ". ./" + envKey + " && " + strings.NewReplacer("%java%", buildJavaCommand(role, size), "%redirects%", redirects).Replace(template)
}

var (
	variableName = lazyregexp.New(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// reservedName matches what YARN, Flink's launch or the shell itself depends on.
	reservedName = lazyregexp.New(`^(CLASSPATH|CONTAINER_ID|HADOOP_TOKEN_FILE_LOCATION|PWD|NM_.*|(LOCAL|LOG)_DIRS|` +
		`_(FLINK|CLIENT)_.*|FLINK_(LIB|OPT|CONF|PLUGINS)_DIR|(E?U|PP)ID|SHELLOPTS|BASH.*)$`)
)

// maxVariableLength is Linux's limit on one variable.
const maxVariableLength = 128<<10 - 2

func buildEnvFile(env map[string]string) ([]byte, error) {
	// Without any locale, Java cannot read a path or a variable with an accent in it.
	file := []byte("export LANG=\"${LANG:-C.UTF-8}\"\n")
	for _, name := range slices.Sorted(maps.Keys(env)) {
		switch value := env[name]; {
		case !variableName().MatchString(name):
			return nil, fmt.Errorf("env: YARN does not support the name %q: use only letters, digits and _", name)
		case reservedName().MatchString(name):
			return nil, fmt.Errorf("env: %s is reserved for the launch of a YARN container: remove it", name)
		case strings.Contains(value, "\x00") || len(name)+len(value) > maxVariableLength:
			return nil, fmt.Errorf("env: %s has a NUL byte or is longer than 128 KB: ship it under files: instead", name)
		default:
			file = fmt.Appendf(file, "export %s=%s\n", name, quoteShellWord(value))
		}
	}
	return append(file, watchdogScript...), nil
}
