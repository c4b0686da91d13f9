package flink

import (
	"fmt"
	"strings"

	"drey/internal/lazyregexp"
)

var (
	missingFactory = lazyregexp.New(`Could not find any (?:format )?factory for identifier '([^']*)'`)
	missingDialect = lazyregexp.New(`Could not find any jdbc (?:dialect )?factory that can handle url 'jdbc:(\w+)`)
)

// connectorRelease has the newest versions of the connectors that are built for one version of Flink.
type connectorRelease struct {
	flink       Version
	kafka, jdbc string
}

// connectorReleases is sorted, newest first. An empty version means that no build exists.
var connectorReleases = []connectorRelease{
	{"2.3", "5.1.0-2.3", ""}, {"2.2", "5.0.0-2.2", "4.1.0-2.2"}, {"2.1", "5.0.0-2.1", "4.1.0-2.1"}, {"2.0", "4.0.1-2.0", "4.0.0-2.0"},
	{"1.20", "3.4.0-1.20", "3.3.0-1.20"}, {"1.19", "3.3.0-1.19", "3.2.0-1.19"}, {"1.18", "3.2.0-1.18", "3.2.0-1.18"},
}

// ExplainBuildFailure is FormatRootCause for a job that does not build on Flink version. For a missing connector or format it adds
// the line of the job file that supplies it.
func ExplainBuildFailure(trace string, version Version) string {
	cause := FormatRootCause(trace)
	var artifacts []string
	if match := missingDialect().FindStringSubmatch(trace); match != nil {
		artifacts = listJDBCArtifacts(match[1], version)
	} else if match := missingFactory().FindStringSubmatch(trace); match == nil {
		return cause
	} else if match[1] == "jdbc" {
		return fmt.Sprintf("%s\nAdd to the job, for PostgreSQL: %s\nFor MySQL: %s", cause,
			formatLibs(listJDBCArtifacts("postgresql", version)), formatLibs(listJDBCArtifacts("mysql", version)))
	} else {
		artifacts = listFactoryArtifacts(match[1], version)
	}
	if artifacts == nil {
		return cause + "\nCheck the spelling, or add that connector or format under libs: in the job file, as a jar or as mvn:GROUP:ARTIFACT:VERSION."
	}
	return fmt.Sprintf("%s\nAdd to the job: %s", cause, formatLibs(artifacts))
}

func formatLibs(artifacts []string) string {
	return `libs: ["mvn:` + strings.Join(artifacts, `", "mvn:`) + `"]`
}

// selectConnectorVersion returns the build for version, else that for the newest earlier Flink.
func selectConnectorVersion(version Version, getBuild func(connectorRelease) string) string {
	for _, release := range connectorReleases {
		if version.AtLeast(release.flink) && getBuild(release) != "" {
			return getBuild(release)
		}
	}
	return "VERSION"
}

func listFactoryArtifacts(identifier string, version Version) []string {
	switch identifier {
	case "kafka", "upsert-kafka":
		return []string{"org.apache.flink:flink-sql-connector-kafka:" + selectConnectorVersion(version, func(r connectorRelease) string { return r.kafka })}
	case "avro", "avro-confluent", "debezium-avro-confluent", "orc", "parquet", "protobuf":
		if strings.HasSuffix(identifier, "-confluent") {
			identifier = "avro-confluent-registry"
		}
		return []string{fmt.Sprintf("org.apache.flink:flink-sql-%s:%s", identifier, version)}
	}
	return nil
}

func listJDBCArtifacts(scheme string, version Version) []string {
	var dialect, driver string
	switch scheme {
	case "postgresql":
		dialect, driver = "-postgres", "org.postgresql:postgresql:42.7.15"
	case "mysql":
		dialect, driver = "-mysql", "com.mysql:mysql-connector-j:26.10.0"
	default:
		return nil
	}
	if !version.AtLeast("1.20") {
		dialect = "" // One jar has all dialects.
	}
	build := selectConnectorVersion(version, func(r connectorRelease) string { return r.jdbc })
	return []string{"org.apache.flink:flink-connector-jdbc" + dialect + ":" + build, driver}
}
