package plan

import (
	"drey/internal/cluster"
	"drey/internal/journal"
)

// metaspaceLimit leaves room for a few more deployments, since Flink's figure lags behind.
const metaspaceLimit = 0.7

// MayReplaceSession reports whether a staged run may get a new session instead of the one that it has reserved.
// A rollback may not, since its job is down while a session starts.
func MayReplaceSession(run journal.Run) bool {
	return run.Instance.Owned && run.Instance.Mode == cluster.Session && run.Purpose != journal.PurposeRollback
}

// IsSessionExhausted reports whether a session that uses this share of its metaspace should get no more runs.
func IsSessionExhausted(metaspaceUsage float64) bool { return metaspaceUsage > metaspaceLimit }
