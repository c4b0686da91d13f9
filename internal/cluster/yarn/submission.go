package yarn

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"drey/internal/cluster"
	"drey/internal/flink/process"
	"drey/internal/hadoop"
	"drey/internal/lazyregexp"
	"drey/internal/storage"
)

const (
	sessionEntrypoint     = "org.apache.flink.yarn.entrypoint.YarnSessionClusterEntrypoint"
	applicationEntrypoint = "org.apache.flink.yarn.entrypoint.YarnApplicationClusterEntryPoint"
)

type submission struct {
	attemptPolicy
	ID             string        `json:"application-id"`
	Name           string        `json:"application-name"`
	Type           string        `json:"application-type"`
	Queue          string        `json:"queue,omitempty"`
	Priority       int           `json:"priority"`
	Size           containerSize `json:"resource"`
	Label          string        `json:"app-node-label-expression,omitempty"`
	MasterLabel    string        `json:"am-container-node-label-expression,omitempty"`
	LogAggregation struct {
		IncludePattern string `json:"rolled-log-include-pattern,omitempty"`
		ExcludePattern string `json:"rolled-log-exclude-pattern,omitempty"`
	} `json:"log-aggregation-context,omitzero"`
	Tags struct {
		Tag []string `json:"tag"`
	} `json:"application-tags"`
	Container struct {
		Resources entries[localResource] `json:"local-resources"`
		Env       entries[string]        `json:"environment"`
		ACLs      entries[string]        `json:"application-acls,omitzero"`
		Commands  struct {
			Command string `json:"command"`
		} `json:"commands"`
		Credentials struct {
			Tokens entries[string] `json:"tokens"`
		} `json:"credentials,omitzero"`
	} `json:"am-container-spec"`

	// queueDefaults is the queue in which the application is expected.
	queueDefaults queue
}

func (s *submission) addTokens(tokens []hadoop.Token) {
	for _, token := range tokens {
		tokenEntries := &s.Container.Credentials.Tokens
		tokenEntries.Entry = append(tokenEntries.Entry, entry[string]{token.Service, token.Secret})
	}
}

// entries is a map in the JSON of YARN's REST API.
type entries[V any] struct {
	Entry []entry[V] `json:"entry"`
}

type entry[V any] struct {
	Key   string `json:"key"`
	Value V      `json:"value"`
}

type localResource struct {
	URI        string `json:"resource"`
	Type       string `json:"type"`
	Visibility string `json:"visibility"`
	Size       int64  `json:"size"`
	Timestamp  int64  `json:"timestamp"`
}

func (l launchPlan) buildSubmission(instance cluster.Instance, resources []resource) submission {
	config := l.setup.Config
	label := config["yarn.application.node-label"]
	s := submission{
		ID: instance.ID, Name: l.name, Type: cmp.Or(config["yarn.application.type"], applicationType), Queue: l.queue, Priority: l.priority,
		attemptPolicy: l.getAttemptPolicy(), Size: l.jobManagerSize, Label: label, MasterLabel: label,
	}
	s.Tags.Tag = l.tags
	s.LogAggregation.IncludePattern = config["yarn.rolled-logs.include-pattern"]
	s.LogAggregation.ExcludePattern = config["yarn.rolled-logs.exclude-pattern"]
	for _, accessType := range slices.Sorted(maps.Keys(aclKeys)) {
		if acl := config[aclKeys[accessType]]; acl != "" {
			s.Container.ACLs.Entry = append(s.Container.ACLs.Entry, entry[string]{accessType, acl})
		}
	}
	s.Container.Commands.Command = l.buildCommand()
	for _, r := range resources {
		scheme, authority, name := storage.Split(r.path)
		uri := url.URL{Scheme: cmp.Or(scheme, "file"), Host: authority, Path: name}
		s.Container.Resources.Entry = append(s.Container.Resources.Entry,
			entry[localResource]{r.key, localResource{uri.String(), r.getType(), r.visibility, r.Size, r.Modified.UnixMilli()}})
	}
	env := l.buildEnvironment(instance, resources)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		s.Container.Env.Entry = append(s.Container.Env.Entry, entry[string]{name, env[name]})
	}
	return s
}

var (
	memoryOption  = lazyregexp.New(`^-(Xmx|Xms|XX:MaxDirectMemorySize=|XX:MaxMetaspaceSize=)`)
	loggingOption = lazyregexp.New(`^-D(log\.file|log4j\.configuration(File)?|logback\.configurationFile)=`)
)

// buildCommand fills in the template for the JobManager. Flink does so for the TaskManagers.
func (l launchPlan) buildCommand() string {
	class := applicationEntrypoint
	if l.setup.IsSession {
		class = sessionEntrypoint
	}
	// A JobManager starts sooner with the C1 compiler alone, and it processes no records.
	words := map[string][]string{"%jvmmem%": nil, "%jvmopts%": {"-XX:TieredStopAtLevel=1"}, "%logging%": nil, "%class%": {class}, "%args%": l.jobManager.Args}
	for _, option := range l.jobManager.JVMOptions {
		placeholder := "%jvmopts%"
		if memoryOption().MatchString(option) {
			placeholder = "%jvmmem%"
		} else if loggingOption().MatchString(option) {
			placeholder = "%logging%"
		}
		words[placeholder] = append(words[placeholder], option)
	}
	var replacements []string
	for placeholder, unquoted := range words {
		var quoted []string
		for _, word := range unquoted {
			quoted = append(quoted, quoteShellWord(word))
		}
		replacements = append(replacements, placeholder, escapeCommand(strings.Join(quoted, " ")))
	}
	script := buildStartScript(l.commandTemplate, process.JobManager, l.jobManagerSize)
	command := l.decryptCommand + strings.NewReplacer(replacements...).Replace(script)
	if l.isHighlyAvailable() {
		return command
	}
	return escapeCommand(firstAttemptOnly) + command
}

// buildEnvironment returns the application master's environment, from which Flink also configures the TaskManagers.
func (l launchPlan) buildEnvironment(instance cluster.Instance, resources []resource) map[string]string {
	// Flink's own settings for variables, and Hadoop's class path, are shell text by definition.
	env := map[string]string{}
	for key, value := range l.setup.Config {
		if name, ok := strings.CutPrefix(key, "containerized.master.env."); ok {
			env[name] = value
		}
	}
	if home := l.setup.Config["env.java.home"]; home != "" && l.setup.Version.AtLeast("2.0") {
		env["JAVA_HOME"] = home
	}
	classpath := l.buildClasspath()
	fullClasspath := slices.Concat(classpath, strings.Split(l.setup.Config[classpathKey], ","))
	if configured := env["CLASSPATH"]; configured != "" {
		fullClasspath = slices.Insert(fullClasspath, 0, configured)
	}
	var shipped []string
	for _, r := range resources {
		if r.key == distKey {
			env["_FLINK_DIST_JAR"] = escapeValue(l.formatDescriptor(r))
		} else {
			shipped = append(shipped, l.formatDescriptor(r))
		}
	}
	maps.Copy(env, map[string]string{
		"CLASSPATH":          strings.Join(fullClasspath, ":"),
		"_FLINK_CLASSPATH":   strings.Join(classpath, ":"),
		"_CLIENT_SHIP_FILES": escapeValue(strings.Join(shipped, ";")),
		// The application master deletes this directory at a clean shutdown.
		"_FLINK_YARN_FILES": escapeValue(storage.URI(instance.Dir)),
		"HADOOP_USER_NAME":  escapeValue(l.user),
		"FLINK_LIB_DIR":     "./lib",
		"FLINK_OPT_DIR":     "./opt",
	})
	maps.Copy(env, l.identity.buildEnvironment())
	if l.stagingKey != nil {
		env[stagingKeyVariable] = l.stagingKey.encodeBase64()
	}
	return env
}

func (l launchPlan) formatDescriptor(r resource) string {
	uri, modified := storage.URI(r.path), r.Modified.UnixMilli()
	if !l.setup.Version.AtLeast("1.19") {
		return fmt.Sprintf("YarnLocalResourceDescriptor{key=%s, path=%s, size=%d, modificationTime=%d, visibility=%s, type=%s}",
			r.key, uri, r.Size, modified, r.visibility, r.getType())
	}
	return fmt.Sprintf(`{"resourceKey":"%s","path":"%s","size":%d,"modificationTime":%d,"visibility":"%s","resourceType":"%s"}`,
		r.key, escapeJSON(uri), r.Size, modified, r.visibility, r.getType())
}

// checkDescriptorLength rejects resources that exceed the one variable in which Flink expects their descriptors. The
// container would fail with "Argument list too long".
func (l launchPlan) checkDescriptorLength(resources []resource) error {
	length := 0
	for _, r := range resources {
		length += len(l.formatDescriptor(r)) + len(";")
	}
	if length > maxVariableLength {
		return fmt.Errorf("the list of the %d files of a YARN container has %d bytes, and Linux limits it to 128 KB: "+
			"put the files of yarn.ship-files or files: in an archive under yarn.ship-archives", len(resources), length)
	}
	return nil
}

// escapeJSON also escapes the ';' at which Flink splits descriptors, and what a container's locale might garble.
func escapeJSON(text string) string {
	var escaped []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit < ' ' || unit > unicode.MaxASCII || strings.ContainsRune(`;"\`, rune(unit)) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		} else {
			escaped = append(escaped, byte(unit))
		}
	}
	return string(escaped)
}
