package local

import (
	"maps"
	"os"
	"slices"

	"drey/internal/lazyregexp"
	"drey/internal/storage"
	"drey/internal/storage/s3"
)

// A cluster outlives the shell that starts it and runs every job's code, so it inherits only what configures the
// system, Java and Hadoop, and AWS's settings if the state is on S3.
var (
	inheritedVariable = lazyregexp.New(`^(PATH|HOME|USER|LOGNAME|TMPDIR|TZ|LANG|LANGUAGE|LC_\w+|` +
		`LD_LIBRARY_PATH|DYLD_LIBRARY_PATH|MALLOC_ARENA_MAX|JAVA_HOME|JAVA_TOOL_OPTIONS|JDK_JAVA_OPTIONS|_JAVA_OPTIONS|` +
		`HADOOP_\w+|YARN_CONF_DIR|HBASE_CONF_DIR|HIVE_CONF_DIR|KRB5\w+)=`)
	awsVariable = lazyregexp.New(`^(AWS_\w+|(?i:https?_proxy|no_proxy))=`)
)

func (p *Provider) selectInheritedEnvironment() []string {
	scheme, _, _ := storage.Split(p.ProjectDirectory)
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		isNeeded := inheritedVariable().MatchString(entry) || s3.SupportsScheme(scheme) && awsVariable().MatchString(entry)
		return !isNeeded
	})
}

func (l *launchPlan) buildEnvironment() []string {
	// Without any locale, as under cron or in a container, Java cannot open a path with an accent in it.
	env := append([]string{"LANG=C.UTF-8"}, l.inheritedEnv...)
	env = append(env, "FLINK_PLUGINS_DIR="+l.getPluginsDirectory())
	for _, name := range slices.Sorted(maps.Keys(l.env)) {
		env = append(env, name+"="+l.env[name])
	}
	return append(env, "FLINK_CONF_DIR="+l.directory.joinPath(confDir))
}
