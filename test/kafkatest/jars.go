package kafkatest

import (
	"context"
	_ "embed"
	"path/filepath"

	"drey/test/maven"
)

// Version is the Kafka release of the broker.
const Version = "4.4.0"

var (
	//go:embed broker.xml
	brokerPom []byte
	//go:embed connector.xml
	connectorPom []byte
)

func fetchClasspath(ctx context.Context) (string, error) {
	dir, err := maven.FetchJars(ctx, "kafka", Version, brokerPom)
	return filepath.Join(dir, "*"), err
}

// FetchConnector returns the jar of Flink's SQL connector for Kafka, in a version such as 5.0.0-2.2.
func FetchConnector(ctx context.Context, version string) (string, error) {
	dir, err := maven.FetchJars(ctx, "kafka-connector", version, connectorPom)
	return filepath.Join(dir, "flink-sql-connector-kafka-"+version+".jar"), err
}
