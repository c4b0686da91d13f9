package process

import (
	_ "embed"
	"math"
	"strings"
)

// UnknownJava is ClusterSetup.Java where other machines run the processes. It gets only options that every Java accepts.
const UnknownJava = math.MaxInt

const (
	// firstJavaWithoutSecurityManager fails to start Flink if interceptExitKey is enabled.
	firstJavaWithoutSecurityManager = 24

	interceptExitKey = "cluster.intercept-user-system-exit"
	exitGuardFile    = "exit-guard.jar"
)

// exitGuardJar is built from java/ by `go test ./internal/flink/process -run Jar -update`.
//
//go:embed exit-guard.jar
var exitGuardJar []byte

// needsExitGuard reports whether a Java agent has to keep one job's System.exit from terminating a session.
func (s ClusterSetup) needsExitGuard() bool {
	isDisabled := strings.EqualFold(s.Config[interceptExitKey], "disabled")
	lacksSecurityManager := s.Java >= firstJavaWithoutSecurityManager && s.Java != UnknownJava
	return s.IsSession && !isDisabled && lacksSecurityManager
}
