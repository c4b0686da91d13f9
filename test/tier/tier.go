// Package tier selects the tests that are too slow for every run. CONTRIBUTING.md describes the tiers.
package tier

import (
	"os"
	"testing"
)

const extendedVariable = "DREY_TEST_EXTENDED"

// IsExtended reports whether the extended tier is enabled.
func IsExtended() bool { return os.Getenv(extendedVariable) != "" }

// RequireExtended skips a test unless the extended tier is enabled.
func RequireExtended(t testing.TB) {
	t.Helper()
	if !IsExtended() || testing.Short() {
		t.Skipf("extended tier: set %s=1", extendedVariable)
	}
}
