package fetch

import (
	"cmp"
	"encoding/xml"
	"errors"
	"strings"

	"drey/internal/lazyregexp"
)

// MavenPrefix starts the coordinates of an artifact in a job file.
const MavenPrefix = "mvn:"

// Coordinates identify a file in a Maven repository. They encode as a dependency in a POM.
type Coordinates struct {
	Group      string `xml:"groupId"`
	Artifact   string `xml:"artifactId"`
	Version    string `xml:"version,omitempty"`
	Type       string `xml:"type,omitempty"`
	Classifier string `xml:"classifier,omitempty"`
}

var coordinatesPattern = lazyregexp.New(`^mvn:([\w.-]+):([\w.-]+):([\w.+-]+)(?::([\w.-]+)(?::([\w.-]+))?)?$`)

// ParseCoordinates parses mvn:GROUP:ARTIFACT:VERSION[:TYPE[:CLASSIFIER]].
func ParseCoordinates(text string) (Coordinates, error) {
	match := coordinatesPattern().FindStringSubmatch(text)
	if match == nil {
		return Coordinates{}, errors.New("write mvn:GROUP:ARTIFACT:VERSION with one version, and :TYPE:CLASSIFIER after it if the file has them")
	}
	return Coordinates{match[1], match[2], match[3], cmp.Or(match[4], "jar"), match[5]}, nil
}

// String returns the shortest text that ParseCoordinates reads as c.
func (c Coordinates) String() string {
	text := MavenPrefix + c.Group + ":" + c.Artifact + ":" + c.Version
	if c.Type == "jar" && c.Classifier == "" {
		return text
	}
	return strings.TrimSuffix(text+":"+c.Type+":"+c.Classifier, ":")
}

// isMutable reports whether c may name another file tomorrow.
func (c Coordinates) isMutable() bool {
	return strings.HasSuffix(c.Version, "SNAPSHOT") || c.Version == "LATEST" || c.Version == "RELEASE"
}

// providedArtifacts are in lib/ of every supported Flink, or in its planner, by group. Guava is absent, since each of its
// shaded versions has a package of its own.
var providedArtifacts = [][2]string{
	{"org.apache.flink", `flink-annotations flink-cep flink-clients flink-connector-base flink-connector-files flink-core flink-core-api
		flink-csv flink-datastream flink-datastream-api flink-dist flink-file-sink-common flink-hadoop-fs flink-java flink-json
		flink-metrics-core flink-optimizer flink-runtime flink-runtime-web flink-shaded-force-shading flink-shaded-jackson
		flink-shaded-netty flink-statebackend-rocksdb flink-streaming-java flink-table-api-bridge-base flink-table-api-java
		flink-table-api-java-bridge flink-table-api-java-uber flink-table-common flink-table-planner-loader flink-table-planner_2.12
		flink-table-runtime`},
	{"org.slf4j", "slf4j-api slf4j-log4j12 slf4j-reload4j"},
	{"org.apache.logging.log4j", "log4j-1.2-api log4j-api log4j-core log4j-slf4j-impl log4j-slf4j2-impl"},
}

func listProvidedArtifacts() (provided []Coordinates) {
	for _, group := range providedArtifacts {
		for artifact := range strings.FieldsSeq(group[1]) {
			provided = append(provided, Coordinates{Group: group[0], Artifact: artifact})
		}
	}
	return provided
}

// formatPOM returns a project that depends on roots, without those of their dependencies that match exclusions.
func formatPOM(roots, exclusions []Coordinates) ([]byte, error) {
	type dependency struct {
		Coordinates
		Exclusions []Coordinates `xml:"exclusions>exclusion"`
	}
	project := struct {
		XMLName      xml.Name `xml:"project"`
		ModelVersion string   `xml:"modelVersion"`
		Coordinates
		Dependencies []dependency `xml:"dependencies>dependency"`
	}{ModelVersion: "4.0.0", Group: "drey", Artifact: "job", Version: "0"}
	for _, root := range roots {
		project.Dependencies = append(project.Dependencies, dependency{root, exclusions})
	}
	return xml.Marshal(project)
}
