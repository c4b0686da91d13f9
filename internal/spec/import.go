package spec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/lazyregexp"
	"drey/internal/release"
	"drey/internal/storage"
	"drey/internal/yamltree"
)

// ImportResult is a generated job file, and notes on how it differs from the command.
type ImportResult struct {
	YAML  []byte
	Notes []string
}

// Import converts a flink run command to a job file for the working directory.
func Import(args []string, env release.Env) (ImportResult, error) {
	confDir, _ := env("FLINK_CONF_DIR")
	command, err := parseRunCommand(args, confDir)
	if err != nil {
		return ImportResult{}, err
	}
	dir, err := os.Getwd()
	if err != nil {
		return ImportResult{}, err
	}
	document, err := command.buildDocument(dir)
	if err != nil {
		return ImportResult{}, err
	}
	content, err := yaml.Dump(document.toNode(), yaml.WithV3Defaults(), yaml.WithIndent(2))
	if err != nil {
		return ImportResult{}, err
	}
	file := File{Dir: dir}
	if file.root, err = yamltree.Parse(content); err == nil {
		err = file.decodeRoot(env)
	}
	if err != nil {
		fileErr, _ := errors.AsType[*Error](wrapFileError("", err))
		return ImportResult{}, errors.New("the command does not convert to a valid job: " + fileErr.Message)
	}
	return ImportResult{YAML: content, Notes: command.notes}, nil
}

// extractSetting returns the effective value of a setting, and removes it from the job's config.
func (c *runCommand) extractSetting(name string) string {
	key := flink.LookupKey(name)
	value := c.getEffectiveValue(key)
	c.config.Delete(key)
	c.baseConfig.Delete(key)
	return value
}

func (c *runCommand) getEffectiveValue(key flink.Key) string {
	given, _ := c.config.Get(key)
	base, _ := c.baseConfig.Get(key)
	return cmp.Or(given, base)
}

func (c *runCommand) buildDocument(dir string) (yamlMapping, error) {
	displayName := c.extractSetting(nameSetting)
	name := deriveJobName(cmp.Or(displayName, c.getEffectiveValue(flink.PipelineName)), c.class, c.jar)
	spec, err := c.buildClusterSpec()
	if err != nil {
		return nil, err
	}
	if from := c.extractSetting(flink.RestorePath.Name(flink.NewestVersion)); from != "" {
		c.addNote("the snapshot is not part of the job file; restore it once with: drey up %s --from %s", name, QuoteShellWord(from))
	}
	state := c.proposeStateDirectory(spec.Type)
	libs, files := c.classifyShippedFiles(spec)
	if spec.Mode == cluster.Session {
		c.removeClusterSettings()
	}
	var config yamlMapping
	for _, key := range slices.Sorted(maps.Keys(c.config)) {
		config = append(config, yamlEntry{key, c.config[key]})
	}
	return yamlMapping{
		{"project", strings.ToLower(sanitizeName(filepath.Base(dir), "project"))},
		{"state", state},
		{"clusters", yamlMapping{{string(spec.Type), yamlMapping{
			{"type", string(spec.Type)}, {"mode", string(spec.Mode)}, {"url", spec.URL}, {"application", spec.Application},
			{"queue", spec.Queue}, {"node-label", spec.NodeLabel}, {"tags", spec.Tags},
		}}}},
		{"jobs", yamlMapping{{name, yamlMapping{
			{"jar", c.toLocalPath(c.jar)}, {"class", c.class}, {"args", c.args}, {"libs", libs}, {"files", files},
			{"conf-dir", c.confDir}, {"display-name", displayName}, {"parallelism", c.parallelism}, {"config", config},
		}}}},
	}, nil
}

var jarSuffix = lazyregexp.New(`([-_]\d.*)?\.jar$`)

func deriveJobName(displayName, class, jar string) string {
	className := class[strings.LastIndex(class, ".")+1:]
	return strings.ToLower(sanitizeName(displayName, sanitizeName(className, sanitizeName(jarSuffix().ReplaceAllString(filepath.Base(jar), ""), "job"))))
}

func (c *runCommand) buildClusterSpec() (cluster.Spec, error) {
	target, session := c.extractSetting(targetSetting), c.extractSetting(sessionSetting)
	switch {
	case target == "yarn-session" && session != "":
		return cluster.Spec{Type: cluster.YARN, Mode: cluster.Session, Application: session}, nil
	case target == "yarn-per-job", target == "yarn-application", c.isApplication && target == "":
		tags := strings.FieldsFunc(c.extractSetting(tagsSetting), func(r rune) bool { return r == ',' || r == ' ' })
		if !c.isApplication && target != "yarn-application" {
			c.addNote("main() now runs on the JobManager, so list under files: whatever it reads from this machine")
		}
		return cluster.Spec{
			Type: cluster.YARN, Mode: cluster.Application, Queue: c.extractSetting(queueSetting), NodeLabel: c.extractSetting(nodeLabelSetting), Tags: tags,
		}, nil
	case target == "yarn-session":
		return cluster.Spec{}, errors.New("the command names no YARN session; add -Dyarn.application.id= with its id or its name")
	case target == "local":
		return cluster.Spec{Type: cluster.Local, Mode: cluster.Application}, nil
	case target == "remote", target == "":
		if host, port, err := net.SplitHostPort(c.jobManager); err == nil && !strings.Contains(c.jobManager, "/") { // A property overrides -m.
			c.jobManager = net.JoinHostPort(cmp.Or(c.config["rest.address"], host), cmp.Or(c.config["rest.port"], port))
		}
		host := cmp.Or(c.extractSetting("rest.address"), c.extractSetting("jobmanager.rpc.address"), "localhost")
		address := cmp.Or(c.jobManager, net.JoinHostPort(host, cmp.Or(c.extractSetting("rest.port"), "8081")))
		if !strings.Contains(address, "://") {
			scheme := "http://"
			if strings.EqualFold(c.extractSetting("security.ssl.rest.enabled"), "true") {
				scheme = "https://"
			}
			address = scheme + address
		}
		return cluster.Spec{Type: cluster.Remote, Mode: cluster.Session, URL: address}, nil
	}
	return cluster.Spec{}, fmt.Errorf("drey has no cluster for the target %q; reach a running session with -m HOST:PORT", target)
}

// proposeStateDirectory returns a directory on the file system that holds the job's current checkpoints.
func (c *runCommand) proposeStateDirectory(clusterType cluster.Type) string {
	state := "state"
	if scheme, authority, _ := storage.Split(c.getEffectiveValue(flink.CheckpointDir)); slices.Contains(stateSchemes, scheme) {
		state = scheme + "://" + authority + "/flink/state"
	} else if clusterType == cluster.YARN {
		state = "hdfs:///flink/state"
	}
	c.addNote("state: %s is a proposal; choose a directory that this machine and every Flink process can write to", state)
	return state
}

// classifyShippedFiles divides the local files that the command uses into libs and files. A YARN application keeps
// yarn.ship-files.
func (c *runCommand) classifyShippedFiles(spec cluster.Spec) (libs, files []string) {
	add := func(to *[]string, path string) {
		if !slices.ContainsFunc(*to, func(other string) bool { return filepath.Clean(other) == filepath.Clean(path) }) {
			*to = append(*to, path)
		}
	}
	if configured := c.extractSetting("pipeline.classpaths"); c.classpath == nil {
		c.classpath = splitList(configured)
	}
	for _, entry := range c.classpath {
		add(&libs, c.toLocalPath(entry))
	}
	shipped := slices.Concat(c.shipFiles, splitList(c.extractSetting(shipSetting)))
	if spec.Type == cluster.YARN && spec.IsOwned() && len(shipped) > 0 {
		for i, location := range shipped {
			shipped[i] = c.toLocalPath(location)
		}
		c.config[shipSetting], shipped = flink.FormatList(shipped...), nil
	}
	for _, root := range shipped {
		paths, _ := filepath.Glob(filepath.Join(root, "*")) // There are no matches unless root is a directory.
		if paths = slices.DeleteFunc(paths, func(path string) bool { return !isFile(path) }); len(paths) == 0 {
			paths = []string{c.toLocalPath(root)}
		}
		for _, path := range paths {
			if strings.HasSuffix(path, ".jar") {
				add(&libs, path)
				continue
			}
			add(&files, path)
			if spec.Mode == cluster.Session {
				c.addNote("%s is shipped, but a job in a session finds it only through an argument that names it", path)
			}
		}
	}
	for _, arg := range c.args {
		if _, value, _ := strings.Cut(arg, "="); isFile(arg) {
			add(&files, arg)
		} else if isFile(value) {
			add(&files, value)
		}
	}
	return libs, files
}

func splitList(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ';' })
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// toLocalPath converts a URL to a local path.
func (c *runCommand) toLocalPath(location string) string {
	scheme, _, name := storage.Split(location)
	if scheme == "" || scheme == "local" {
		return name
	}
	c.addNote("drey uploads files from this machine; copy %s here, and correct its path", location)
	return filepath.Base(name)
}

// removeClusterSettings omits what a job in a session cannot set, and copies the other settings of confDir into config.
func (c *runCommand) removeClusterSettings() {
	for _, name := range slices.Sorted(maps.Keys(c.config)) {
		if flink.IsClusterOnly(name) {
			delete(c.config, name)
			c.addNote("%s is left out: a running session does not read it", name)
		}
	}
	if c.confDir == "" {
		return
	}
	given := maps.Clone(c.config)
	for name, value := range c.baseConfig {
		if _, overridden := given.Get(flink.LookupKey(name)); !overridden && !flink.IsClusterOnly(name) {
			c.config[name] = value
		}
	}
	c.addNote("%s describes the session, so only the settings that a job can change are copied from it", c.confDir)
	c.confDir = ""
}

var shellSafePattern = lazyregexp.New(`^[\w@%+=:,./-]+$`)

// QuoteShellWord quotes a word for a shell, if it needs that.
func QuoteShellWord(word string) string {
	if shellSafePattern().MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
