package spec_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"drey/internal/release"
)

// newYARNProject returns a project with one job on one YARN cluster, whose keys are extended by clusterKeys and jobKeys.
func newYARNProject(clusterKeys, jobKeys string, files ...fileContents) fileContents {
	content := fileContents{
		"a.jar": "", "rules/a/b.txt": "b", "rules/c.jar": "c", "rules/flink-dist-2.2.1.jar": "", "my dir/one.txt": "1", "other/one.txt": "2",
		"model.zip": "", "odd/a b": "", "config.yaml": "", "kerberos.conf": "", "other/rules": "", "conf/config.yaml": "yarn.staging-directory: /staging",
		"drey.yaml": "project: p\nstate: hdfs:///state\nclusters: {own: {type: yarn, " + clusterKeys + "}}\njobs: {a: {jar: a.jar, " + jobKeys + "}}",
	}
	for _, more := range files {
		maps.Copy(content, more)
	}
	return content
}

func listShippedPaths(r release.Release) (paths []string) {
	for _, file := range r.ShippedFiles {
		if file.IsArchive {
			file.Path += " unpacked"
		}
		paths = append(paths, file.Path)
	}
	return paths
}

func TestShippedFilesArePartOfTheRelease(t *testing.T) {
	for _, list := range []string{`[rules, my dir/one.txt]`, `"rules/; ${DREY_DIR}/my dir/one.txt"`, `"[rules, 'my dir/one.txt']"`} {
		r := resolveJob(t, newYARNProject("config: {yarn.ship-archives: model.zip, yarn.ship-files: other}",
			"config: {yarn.ship-files: "+list+", security.kerberos.krb5-conf.path: kerberos.conf}")).Release
		assertEqual(t, listShippedPaths(r), []string{"rules/a/b.txt", "rules/c.jar", "one.txt", "model.zip unpacked", "krb5.conf"})
		assertEqual(t, len(r.Artifacts()), 6)
	}
	const session = "mode: session, config: {yarn.ship-directories: rules}"
	before, after := resolveJob(t, newYARNProject(session, "")), resolveJob(t, newYARNProject(session, "", fileContents{"rules/a/b.txt": "edited"}))
	if changes := release.Changes(before.Release, after.Release); len(changes) != 1 || !strings.HasPrefix(changes[0], "shipped file rules/a/b.txt: ") {
		t.Errorf("the changes are %q", changes)
	}
}

// resolveWithHome resolves a job whose flink.home has homeFiles. Only those named secret* are private.
func resolveWithHome(t *testing.T, config string, homeFiles ...string) release.Release {
	content := newYARNProject("", "config: {"+config+"}", fileContents{"flink/lib/flink-dist-2.2.1.jar": "", "flink/lib/flink-csv.jar": ""})
	content["drey.yaml"] += "\nflink: {home: flink}"
	for _, name := range homeFiles {
		content["flink/"+name] = name
	}
	file := loadFile(t, content)
	for _, name := range homeFiles {
		mode := map[bool]os.FileMode{true: 0o640, false: 0o644}[strings.Contains(name, "/secret")]
		requireNoError(t, os.Chmod(filepath.Join(file.Dir, "flink", name), mode))
	}
	resolved, err := file.Resolve(t.Context(), "a", newEnv())
	requireNoError(t, err)
	return resolved.Release
}

func TestFilesOfFlinkHomeArePartOfTheReleaseUnlessPrivate(t *testing.T) {
	for config, expected := range map[string][]any{
		"": {[]string{"lib/hive-site.xml", "usrlib/user.jar"}, 0}, "yarn.classpath.include-user-jar: DISABLED": {[]string{"lib/hive-site.xml"}, 1},
	} {
		r := resolveWithHome(t, config, "lib/hive-site.xml", "lib/secret.keytab", "usrlib/user.jar")
		assertEqual(t, []any{listShippedPaths(r), len(r.Libs)}, expected)
		assertEqual(t, r.HomeFiles[1], release.HomeFile{Path: "lib/secret.keytab", IsPrivate: true})
		plain := resolveWithHome(t, config)
		assertEqual(t, []bool{release.Equal(r, plain), release.EqualExceptHome(r, plain)}, []bool{false, true})
		plain.Libs = []release.Artifact{{Name: "user.jar", SHA256: "own"}}
		assertEqual(t, release.EqualExceptHome(r, plain), false)
	}
}

func TestInvalidClientSettingsAreRejected(t *testing.T) {
	for jobKeys, expected := range map[string]string{
		"config: {yarn.ship-files: absent}":                          "matches no file",
		"config: {yarn.ship-files: 'hdfs:///a.txt'}":                 "not a path on this machine",
		"config: {yarn.ship-files: odd}":                             `"odd/a b" has a character`,
		"config: {yarn.ship-files: config.yaml}":                     "config.yaml is reserved",
		"config: {yarn.ship-files: [my dir/one.txt, other/one.txt]}": "two different files would be shipped as one.txt",
		"config: {yarn.ship-files: [rules, other/rules]}":            "two different files would be shipped as rules;",
		"config: {yarn.ship-files: [other/rules, rules]}":            "two different files would be shipped as rules;",
		"config: {yarn.ship-archives: rules}":                        "is not an archive",
		"config: {yarn.provided.lib.dirs: 'hdfs:///lib'}":            "under the cluster's libs:",
		"config: {yarn.classpath.include-user-jar: FIRST}":           `set it to "DISABLED"`,
		"conf-dir: conf": "conf-dir: only Flink's own client implements yarn.staging-directory",
	} {
		if _, err := loadFile(t, newYARNProject("", jobKeys)).Resolve(t.Context(), "a", newEnv()); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: actual %v, expected %q", jobKeys, err, expected)
		}
	}
}

func TestFilesAndSettingsWithoutEffectGetAWarning(t *testing.T) {
	for _, testCase := range []struct{ clusterKeys, jobKeys, expected string }{
		{"", "files: [model.zip]", ""},
		{"", "files: [config.yaml], args: [config.yaml]", ""},
		{"", `conf-dir: conf, config: {yarn.staging-directory: ""}`, ""},
		{"", "files: [config.yaml]", "config.yaml is reserved"},
		{"", "files: [other/one.txt], config: {yarn.ship-files: my dir/one.txt}", "another file is shipped as one.txt"},
		{"mode: session", "files: [model.zip]", "only through an argument"},
		{"", "config: {env.java.opts.client: -Xmx1g}", "env.java.opts.client, so it has no effect"},
		{"", "display-name: x, config: {yarn.application.name: y}", "display-name overrides yarn.application.name"},
	} {
		actual := strings.Join(resolveJob(t, newYARNProject(testCase.clusterKeys, testCase.jobKeys)).OverrideWarnings, "\n")
		if !strings.Contains(actual, testCase.expected) || testCase.expected == "" && actual != "" {
			t.Errorf("%s: actual %q, expected %q", testCase.jobKeys, actual, testCase.expected)
		}
	}
}
