// Package fatalexit holds the Java agent without which a Flink process on a new Java hangs after a fatal error.
package fatalexit

import _ "embed"

// File is the agent's name in a process's configuration directory.
const File = "fatal-exit.jar"

// Jar is built from java/ by `go test ./internal/flink/process/fatalexit -run Jar -update`.
//
//go:embed fatal-exit.jar
var Jar []byte
