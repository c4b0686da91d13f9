package spec

import "fmt"

// NewStarterFile returns the job file that drey init writes. It converts project to a valid name.
func NewStarterFile(project string) []byte {
	return fmt.Appendf(nil, starterTemplate, sanitizeName(project, "project"))
}

const starterTemplate = `# Paths are relative to this file. ${NAME} reads an environment variable.
project: %s

# Checkpoints, savepoints and the journal: a directory, hdfs:///path or s3://bucket/path.
state: state

# With no clusters, jobs share a Flink session on this machine.
# clusters:
#   prod: {type: yarn, queue: default}

jobs:
  # A job's state is stored under its name, so choose a permanent one.
  example:
    jar: target/*.jar # or sql: example.sql
    # args: [--input, data.csv]
    # files: [data.csv]
    # parallelism: 2
    # checkpoint-interval: 60s
    # config: {state.backend.type: rocksdb}
`
