package yarn

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"drey/internal/flink"
	"drey/internal/lazyregexp"
)

const (
	attemptsKey = "yarn.application-attempts"
	validityKey = "yarn.application-attempt-failures-validity-interval"
)

// attemptPolicy limits how often YARN starts an application master. TaskManagers always exit with their master, so those of
// two attempts never run at once.
type attemptPolicy struct {
	MaxAttempts int `json:"max-app-attempts"`
	// ValidityMillis is how long a failure counts against Attempts.
	ValidityMillis int64 `json:"attempt-failures-validity-interval,omitempty"`
}

// Some releases of YARN start a second master despite a limit of one, as after a preemption. Without high
// availability it would rewind the job to the snapshot that the first started from.
const firstAttemptOnly = `[[ $CONTAINER_ID =~ _01_[0-9]+$ ]] || { echo 'drey allows no second attempt' >&2; exit 1; }; `

// parseAttemptPolicy has the defaults of Flink's own client.
func parseAttemptPolicy(config flink.Config) (attemptPolicy, error) {
	if !config.HighAvailability().IsEnabled() {
		return attemptPolicy{MaxAttempts: 1}, nil
	}
	count, err := strconv.Atoi(strings.TrimSpace(cmp.Or(config[attemptsKey], "2")))
	if err != nil || count < 1 {
		return attemptPolicy{}, fmt.Errorf("%s must be a number above 0, not %q", attemptsKey, config[attemptsKey])
	}
	validity, err := strconv.ParseInt(strings.TrimSpace(cmp.Or(config[validityKey], "10000")), 10, 64)
	if err != nil {
		return attemptPolicy{}, fmt.Errorf("%s must be a number of milliseconds, not %q", validityKey, config[validityKey])
	}
	return attemptPolicy{count, validity}, nil
}

func (l launchPlan) getAttemptPolicy() attemptPolicy {
	policy, _ := parseAttemptPolicy(l.setup.Config) // buildConfig has rejected invalid values.
	return policy
}

var containerAttemptPattern = lazyregexp.New(`container_(?:e\d+_)?\d+_\d+_(\d+)_\d+`)

// getAttemptNumber is the number of the application's attempt, or zero while that has no container.
func (a application) getAttemptNumber() int {
	match := containerAttemptPattern().FindStringSubmatch(a.MasterLogs)
	if match == nil {
		return 0
	}
	number, _ := strconv.Atoi(match[1])
	return number
}
