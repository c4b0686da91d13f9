package spec

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"drey/internal/flink"
)

// runFlag is a flag of flink run. Its names have no hyphens.
type runFlag struct {
	short, long string
	valueCount  int
	// setting is the Flink setting that the flag sets.
	setting string
	// unsupportedReason is set for a flag that has no equivalent in a job file.
	unsupportedReason string
}

// Settings that only Flink's client reads, and that have keys of their own in a job file.
const (
	targetSetting    = "execution.target"
	nameSetting      = "yarn.application.name"
	sessionSetting   = "yarn.application.id"
	queueSetting     = "yarn.application.queue"
	nodeLabelSetting = "yarn.application.node-label"
	tagsSetting      = "yarn.tags"
	shipSetting      = "yarn.ship-files"
)

const (
	detachedReason  = "a job always keeps running after drey exits; code after execute() runs when the job ends"
	claimReason     = "drey never lets Flink claim a snapshot"
	namespaceReason = "drey gives each cluster its own id"
)

var runFlags = []runFlag{
	{short: "j", long: "jarfile", valueCount: 1},
	{short: "c", long: "class", valueCount: 1},
	{short: "C", long: "classpath", valueCount: 1},
	{short: "p", long: "parallelism", valueCount: 1},
	{short: "m", long: "jobmanager", valueCount: 1},
	{short: "D", valueCount: propertyValues},
	{short: "yD", valueCount: propertyValues},
	{short: "a", long: "arguments", valueCount: unlimitedValues},
	{short: "yt", long: "yarnship", valueCount: 1},
	{short: "s", long: "fromSavepoint", valueCount: 1},
	{short: "t", long: "target", valueCount: 1, setting: targetSetting},
	{short: "e", long: "executor", valueCount: 1, setting: targetSetting},
	{short: "ynm", long: "yarnname", valueCount: 1, setting: nameSetting},
	{short: "yid", long: "yarnapplicationId", valueCount: 1, setting: sessionSetting},
	{short: "yqu", long: "yarnqueue", valueCount: 1, setting: queueSetting},
	{short: "ynl", long: "yarnnodeLabel", valueCount: 1, setting: nodeLabelSetting},
	{short: "yat", long: "yarnapplicationType", valueCount: 1, setting: "yarn.application.type"},
	{short: "yjm", long: "yarnjobManagerMemory", valueCount: 1, setting: "jobmanager.memory.process.size"},
	{short: "ytm", long: "yarntaskManagerMemory", valueCount: 1, setting: "taskmanager.memory.process.size"},
	{short: "ys", long: "yarnslots", valueCount: 1, setting: "taskmanager.numberOfTaskSlots"},
	{short: "d", long: "detached", unsupportedReason: detachedReason},
	{short: "yd", long: "yarndetached", unsupportedReason: detachedReason},
	{short: "sae", long: "shutdownOnAttachedExit", unsupportedReason: "a job always keeps running after drey exits"},
	{short: "n", long: "allowNonRestoredState", unsupportedReason: "run drey up --drop-state OPERATOR once to discard an operator's state"},
	{short: "rm", long: "restoreMode", valueCount: 1, unsupportedReason: claimReason},
	{short: "cm", long: "claimMode", valueCount: 1, unsupportedReason: claimReason},
	{short: "z", long: "zookeeperNamespace", valueCount: 1, unsupportedReason: namespaceReason},
	{short: "yz", long: "yarnzookeeperNamespace", valueCount: 1, unsupportedReason: namespaceReason},
	{short: "yj", long: "yarnjar", valueCount: 1, unsupportedReason: "flink: in the job file selects the Flink distribution"},
	{short: "yq", long: "yarnquery", unsupportedReason: "drey doctor checks YARN"},
	{short: "v", long: "verbose", unsupportedReason: "drey logs shows a job's output"},
	{short: "h", long: "help"},
	{short: "yh", long: "yarnhelp", unsupportedReason: "it only prints help"},
	{short: "py", long: "python", valueCount: 1},
	{short: "pyfs", long: "pyFiles", valueCount: 1},
	{short: "pym", long: "pyModule", valueCount: 1},
	{short: "pyreq", long: "pyRequirements", valueCount: 1},
	{short: "pyarch", long: "pyArchives", valueCount: 1},
	{short: "pyexec", long: "pyExecutable", valueCount: 1},
	{short: "pyclientexec", long: "pyClientExecutable", valueCount: 1},
	{short: "pypath", long: "pyPythonPath", valueCount: 1},
}

// obsoleteFlags are in launch scripts for versions before those that drey supports.
var obsoleteFlags = []runFlag{
	{short: "yn", long: "yarncontainer", valueCount: 1, unsupportedReason: "Flink requests as many TaskManagers as the parallelism needs"},
	{short: "yst", long: "yarnstreaming", unsupportedReason: "Flink has no separate streaming mode"},
	{short: "q", long: "sysoutLogging", unsupportedReason: "drey logs shows a job's output"},
}

// runCommand is a parsed flink run command.
type runCommand struct {
	// isApplication is true for run-application.
	isApplication                       bool
	confDir                             string
	jar, class, parallelism, jobManager string
	args, classpath, shipFiles          []string
	// config holds the settings from flags, which override baseConfig from confDir.
	config, baseConfig flink.Config
	notes              []string
}

var errNotRunCommand = errors.New("this is not a flink run command; write drey import -- flink run [FLAGS] JAR [ARGS]")

func parseRunCommand(words []string, confDir string) (runCommand, error) {
	command := runCommand{confDir: confDir, config: flink.Config{}, baseConfig: flink.Config{}}
	for len(words) > 0 && strings.Contains(words[0], "=") && !strings.HasPrefix(words[0], "-") {
		if dir, ok := strings.CutPrefix(words[0], "FLINK_CONF_DIR="); ok && dir != "" {
			command.confDir = dir
		}
		words = words[1:]
	}
	if len(words) > 0 && filepath.Base(words[0]) == "flink" {
		words = words[1:]
	}
	if len(words) == 0 || (words[0] != "run" && words[0] != "run-application") {
		return command, errNotRunCommand
	}
	command.isApplication = words[0] == "run-application"
	flags, operands, err := parseFlags(words[1:])
	if err != nil {
		return command, err
	}
	if command.confDir != "" {
		if command.baseConfig, err = flink.ReadConfigDir(command.confDir); err != nil {
			return command, fmt.Errorf("FLINK_CONF_DIR: %w", err)
		}
	}
	for _, flag := range flags {
		if flag.short == "h" {
			return command, fmt.Errorf("with %s, flink run only prints its help; remove it", flag.raw)
		} else if strings.HasPrefix(flag.short, "py") {
			return command, fmt.Errorf("%s is for PyFlink; drey runs jars and SQL scripts", flag.raw)
		}
	}
	command.applyFlags(flags)
	return command, command.readProgram(flags, operands)
}

// getValues returns the values of all occurrences of a flag. Of a flag that takes one, Flink uses the first.
func getValues(flags []*parsedFlag, short string) (values []string) {
	for _, flag := range flags {
		if flag.short == short {
			values = append(values, flag.values...)
		}
	}
	return values
}

func getValue(flags []*parsedFlag, short string) string {
	return append(getValues(flags, short), "")[0]
}

func (c *runCommand) readProgram(flags []*parsedFlag, operands []string) error {
	c.jar, c.class, c.args = getValue(flags, "j"), getValue(flags, "c"), operands
	if arguments := getValues(flags, "a"); arguments != nil {
		if c.args = arguments; len(operands) > 0 {
			c.addNote("%s is left out: Flink ignores it when -a is given", strings.Join(operands, " "))
		}
	}
	if c.jar != "" {
		return nil
	}
	if len(c.args) == 0 {
		return errors.New("the command names no jar; add it after the flags")
	}
	c.jar, c.args = c.args[0], c.args[1:]
	if raw, _, _ := strings.Cut(c.jar, "="); strings.HasPrefix(raw, "-") {
		return fmt.Errorf("flink run has no flag %s; %s", raw, getFlagHint(raw))
	}
	return nil
}

func getFlagHint(raw string) string {
	if strings.HasPrefix(raw, "-yD") {
		return "put a space after -yD"
	}
	var names []string
	for _, flag := range runFlags {
		names = append(names, "-"+flag.short, "--"+flag.long)
	}
	return cmp.Or(SuggestName(raw, names), "the job's own arguments go after the jar")
}

func (c *runCommand) addNote(format string, args ...any) {
	c.notes = append(c.notes, fmt.Sprintf(format, args...))
}

// selectFlags drops the flags that Flink ignores. It has three command line modes, and reads the flags of only one.
func (c *runCommand) selectFlags(flags []*parsedFlag) []*parsedFlag {
	isForYARN := func(short string) bool { return strings.HasPrefix(short, "y") }
	isIgnored, reason := isForYARN, "without -m yarn-cluster or -yid"
	switch session := cmp.Or(getValue(flags, "yid"), c.baseConfig[sessionSetting]); {
	case cmp.Or(getValue(flags, "t"), getValue(flags, "e"), c.baseConfig[targetSetting]) != "":
		isIgnored, reason = func(short string) bool { return isForYARN(short) || short == "m" }, "when a target is set"
	case session != "" || getValue(flags, "m") == "yarn-cluster":
		isIgnored, reason = func(short string) bool { return short == "D" }, "with -m yarn-cluster or -yid, where -yD sets a property"
		if c.config[targetSetting] = "yarn-per-job"; session != "" {
			c.config[targetSetting] = "yarn-session"
		}
	}
	return slices.DeleteFunc(slices.Clone(flags), func(flag *parsedFlag) bool {
		if flag.unsupportedReason != "" {
			c.addNote("%s is left out: %s", flag.raw, flag.unsupportedReason)
		} else if isIgnored(flag.short) && flag.valueCount != 0 {
			c.addNote("%s %s is left out: Flink ignores it %s", flag.raw, flag.values[0], reason)
		}
		return flag.unsupportedReason != "" || isIgnored(flag.short)
	})
}

// applyFlags follows Flink's precedence: -p and -s, then properties, then the other flags.
func (c *runCommand) applyFlags(flags []*parsedFlag) {
	flags = c.selectFlags(flags)
	c.classpath, c.shipFiles, c.jobManager = getValues(flags, "C"), getValues(flags, "yt"), getValue(flags, "m")
	if c.parallelism = getValue(flags, "p"); c.parallelism == "-1" {
		c.parallelism = ""
	}
	for _, flag := range slices.Backward(runFlags) {
		value := getValue(flags, flag.short)
		if (flag.short == "yjm" || flag.short == "ytm") && isNumber(value) {
			value += "m" // These flags count in megabytes, and their settings in bytes.
		}
		if flag.setting != "" && value != "" {
			c.config[flag.setting] = value
		}
	}
	for _, flag := range flags {
		switch property := slices.Concat(flag.values, []string{"true"}); flag.short {
		case "D":
			c.config[property[0]] = property[1]
		case "yD":
			c.config[strings.TrimSpace(property[0])] = strings.TrimSpace(property[1])
		}
	}
	if path := getValue(flags, "s"); path != "" {
		c.config.Set(flink.NewestVersion, flink.RestorePath, path)
	}
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }
