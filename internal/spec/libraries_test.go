package spec_test

import (
	"strings"
	"testing"

	"drey/internal/release"
)

func TestClusterLibraries(t *testing.T) {
	content := fileContents{"a.jar": "", "lib/b.jar": "b", "lib/a.jar": "a", "lib/README": "", "x/c-1.jar": "c", "empty/README": ""}
	withLibraries := func(libraries string) fileContents {
		content["drey.yaml"] = fileHeader + "clusters: {own: {type: local, libs: " + libraries + "}}\njobs: {a: {jar: a.jar}}"
		return content
	}
	first := resolveJob(t, withLibraries("[x/c-*.jar, lib/]")).Release
	var names []string
	for _, artifact := range first.Artifacts() {
		names = append(names, artifact.Name)
	}
	assertEqual(t, names, []string{"a.jar", "c-1.jar", "a.jar", "b.jar"})
	second := resolveJob(t, withLibraries("[lib/, x/c-*.jar]")).Release
	assertEqual(t, release.Changes(first, second), []string{"order of cluster libs: c-1.jar, a.jar, b.jar -> a.jar, b.jar, c-1.jar"})

	for libraries, expected := range map[string]string{
		"[empty]": "a directory with no jar", "[lib/README]": "is not a jar", "[lib, lib/a.jar]": "two files called a.jar", "[nowhere]": "matches no file",
	} {
		_, err := loadFile(t, withLibraries(libraries)).Resolve(t.Context(), "a", newEnv())
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("libs: %s: actual %v, expected %q", libraries, err, expected)
		}
	}
}

func TestJobLibrariesFromDirectoriesAndPatterns(t *testing.T) {
	content := fileContents{
		"a.jar": "", "lib/b-1.0.jar": "b", "lib/b-1.0-tests.jar": "t", "lib/c.jar": "c", "lib/._c.jar": "", "lib/README": "",
		"old/b-1.0.jar": "", "old/b-1.1-SNAPSHOT.jar": "", "udf.zip": "",
	}
	for libraries, expected := range map[string]string{
		"[lib]": "b-1.0-tests.jar b-1.0.jar c.jar ", "['lib/*', udf.zip]": "b-1.0-tests.jar b-1.0.jar c.jar udf.zip ", "['lib/c*']": "c.jar ",
		"['old/*.jar']":                  "two versions of one library (b-1.0.jar, b-1.1-SNAPSHOT.jar)",
		"['mvn:a:b']":                    `drey.yaml:3: libs "mvn:a:b": write mvn:GROUP:ARTIFACT:VERSION`,
		"['mvn:a:b:1', 'mvn:a:b:2']":     "names a:b twice",
		"['ftp://me:hush@h/a.jar?hush']": `"ftp://h/a.jar" has an unsupported scheme`,
	} {
		content["drey.yaml"] = fileHeader + "jobs: {a: {jar: a.jar, libs: " + libraries + "}}"
		resolved, err := loadFile(t, content).Resolve(t.Context(), "a", newEnv())
		actual := ""
		for _, library := range resolved.Release.Libs {
			actual += library.Name + " "
		}
		if actual != expected && (err == nil || !strings.Contains(err.Error(), expected)) {
			t.Errorf("libs: %s: actual %q, %v, expected %q", libraries, actual, err, expected)
		}
	}
}

func TestEachPluginGetsADirectory(t *testing.T) {
	content := fileContents{"a.jar": "", "statsd/b.jar": "b", "statsd/b.conf": "", "statsd/.DS_Store": "", "fs-1.0.jar": "f", "empty/README": ""}
	withPlugins := func(plugins string) fileContents {
		content["drey.yaml"] = fileHeader + "clusters: {own: {type: local, plugins: " + plugins + "}}\njobs: {a: {jar: a.jar}}"
		return content
	}
	var paths []string
	for _, file := range resolveJob(t, withPlugins("[statsd/, 'fs-*.jar']")).Release.ShippedFiles {
		paths = append(paths, file.Path)
	}
	assertEqual(t, paths, []string{"plugins/statsd/b.conf", "plugins/statsd/b.jar", "plugins/fs/fs-1.0.jar"})
	for plugins, expected := range map[string]string{"[empty]": "has no jar", "[statsd, statsd]": "two plugins called statsd", "[nowhere]": "matches no file"} {
		_, err := loadFile(t, withPlugins(plugins)).Resolve(t.Context(), "a", newEnv())
		assertSpecError(t, err, expected)
	}
}

func TestRepublishedArtifactIsReported(t *testing.T) {
	newRelease := func(coordinates, digest string) release.Release {
		return release.Release{Libs: []release.Artifact{{Name: "b.jar", SHA256: digest, Coordinates: coordinates}}}
	}
	assertEqual(t, release.DescribeRepublished(newRelease("mvn:a:b:1", "11"), newRelease("mvn:a:b:1", "22")),
		[]string{"mvn:a:b:1 has changed under the same version: its SHA-256 was 11 and is now 22"})
	assertEqual(t, release.DescribeRepublished(newRelease("mvn:a:b:1", "11"), newRelease("mvn:a:b:2", "22")), nil)
	assertEqual(t, release.DescribeRepublished(newRelease("", "11"), newRelease("", "22")), nil)
}
