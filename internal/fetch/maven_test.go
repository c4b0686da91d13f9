package fetch_test

import (
	"crypto/sha1"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"drey/internal/fetch"
)

const mavenSettings = `<settings>
  <servers><server><id>private</id><username>me</username><password>hush</password></server></servers>
  <profiles><profile><id>private</id><activation><activeByDefault>true</activeByDefault></activation>
    <repositories><repository><id>private</id><url>%s</url></repository></repositories>
  </profile></profiles>
</settings>`

func parseCoordinates(t testing.TB, texts ...string) (all []fetch.Coordinates) {
	for _, text := range texts {
		coordinates, err := fetch.ParseCoordinates("mvn:" + text)
		requireNoError(t, err)
		all = append(all, coordinates)
	}
	return all
}

// publishArtifact returns the path of the jar. Each dependency is GROUP:ARTIFACT:VERSION, and optionally a space and its scope.
func (f *fixture) publishArtifact(text string, dependencies ...string) string {
	formatXML := func(c fetch.Coordinates) string {
		return fmt.Sprintf("<groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version>", c.Group, c.Artifact, c.Version)
	}
	c := parseCoordinates(f, text)[0]
	pom := "<project><modelVersion>4.0.0</modelVersion>" + formatXML(c) + "<dependencies>"
	for _, dependency := range dependencies {
		fields := append(strings.Fields(dependency), "compile")
		pom += "<dependency>" + formatXML(parseCoordinates(f, fields[0])[0]) + "<scope>" + fields[1] + "</scope></dependency>"
	}
	stem := filepath.Join(f.directory, strings.ReplaceAll(c.Group, ".", "/"), c.Artifact, c.Version, c.Artifact+"-"+c.Version)
	for path, content := range map[string][]byte{stem + ".pom": []byte(pom + "</dependencies></project>"), stem + ".jar": buildJar(f, text)} {
		writeFile(f, path, content, 0)
		writeFile(f, path+".sha1", fmt.Appendf(nil, "%x", sha1.Sum(content)), 0)
	}
	return stem + ".jar"
}

// useRepository makes Maven read f.directory from a server that needs a password, and keeps it out of the user's local repository.
func (f *fixture) useRepository() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hush" {
			w.Header().Set("WWW-Authenticate", `Basic realm="private"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		f.handler.ServeHTTP(w, r)
	}))
	f.Cleanup(server.Close)
	settings := filepath.Join(f.TempDir(), "settings.xml")
	writeFile(f, settings, fmt.Appendf(nil, mavenSettings, server.URL), 0)
	f.Setenv("MAVEN_ARGS", fmt.Sprintf("--settings %s -Dmaven.repo.local=%s -Dmaven.repo.local.tail=%s/.m2/repository", settings, f.TempDir(), os.Getenv("HOME")))
}

func TestMavenResolvesClassPathOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a JVM")
	}
	f := newFixture(t)
	f.useRepository()
	f.publishArtifact("com.example:job:1", "com.example:core:1", "com.example:codec:1 runtime", "com.example:absent:1 test",
		"com.example:absent-api:1 provided", "org.apache.flink:flink-streaming-java:2.2.1")
	f.publishArtifact("com.example:core:1")
	f.publishArtifact("com.example:core:2")
	f.publishArtifact("com.example:codec:1", "org.example:core:2")
	f.publishArtifact("org.example:core:2")
	roots := parseCoordinates(t, "com.example:job:1", "com.example:core:2")
	expected := []string{
		"job-1.jar mvn:com.example:job:1", "codec-1.jar mvn:com.example:codec:1", "core-2.jar mvn:org.example:core:2",
		"com.example.core-2.jar mvn:com.example:core:2",
	}
	assertClassPath := func() {
		files, err := f.newFetcher().FetchClassPath(t.Context(), roots)
		requireNoError(t, err)
		var actual []string
		for _, file := range files {
			actual = append(actual, file.Name+" "+file.Coordinates)
		}
		if !slices.Equal(actual, expected) {
			t.Fatalf("actual %q, expected %q", actual, expected)
		}
	}
	assertClassPath()
	if !slices.ContainsFunc(f.lines, func(line string) bool { return strings.HasPrefix(line, "downloaded job-1.jar") }) {
		t.Errorf("the progress %q does not name job-1.jar", f.lines)
	}

	file, err := f.newFetcher().FetchArtifact(t.Context(), roots[0])
	if err != nil || file.Name != "job-1.jar" {
		t.Errorf("actual %v, %v, expected job-1.jar", file, err)
	}

	requireNoError(t, os.WriteFile(f.publishArtifact("com.example:corrupt:1"), buildJar(t, "other"), 0o600))
	_, err = f.newFetcher().FetchClassPath(t.Context(), parseCoordinates(t, "com.example:corrupt:1"))
	if message := fmt.Sprint(err); !strings.Contains(message, "com.example:corrupt") || !strings.Contains(message, "Checksum validation failed") {
		t.Errorf("actual %v, expected a checksum failure", err)
	}

	t.Setenv("PATH", "")
	assertClassPath()
	if _, err := f.newFetcher().FetchClassPath(t.Context(), roots[:1]); !strings.Contains(fmt.Sprint(err), "install Maven") {
		t.Errorf("actual %v, expected advice to install Maven", err)
	}
}

func TestCoordinatesSurviveFormatting(t *testing.T) {
	rapid.Check(t, func(property *rapid.T) {
		parsed := parseCoordinates(t, rapid.StringMatching(`[a-z.]{1,3}:[a-z-]{1,3}:[0-9.]{1,3}(:(jar|zip)(:all)?)?`).Draw(property, "coordinates"))[0]
		if again, err := fetch.ParseCoordinates(parsed.String()); err != nil || again != parsed {
			property.Fatalf("%s parses as %#v, %v, expected %#v", parsed, again, err, parsed)
		}
	})
}
