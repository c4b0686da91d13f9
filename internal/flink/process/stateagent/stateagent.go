// Package stateagent holds the Java agent that keeps the copying of RocksDB's files out of an upgrade's pause.
package stateagent

import _ "embed"

// File is the agent's name in a process's configuration directory.
const File = "drey-state-agent.jar"

// Jar is built from java/ by `go test ./internal/flink/process/stateagent -run Jar -update`.
//
//go:embed drey-state-agent.jar
var Jar []byte
