package supervisor

import (
	"testing"
	"time"

	"drey/internal/journal"
)

func TestUptimeIsNotExtendedByTheStorageClock(t *testing.T) {
	now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	for snapshotOffset, expected := range map[time.Duration]time.Duration{-time.Minute: 2 * time.Minute, time.Hour: 3 * time.Minute} {
		run := journal.Run{StartVerified: true, StartedAt: now.Add(-3 * time.Minute), LastKnownSnapshot: &journal.Snapshot{Time: now.Add(snapshotOffset)}}
		if actual := measureUptime(run, now); actual != expected {
			t.Errorf("with a snapshot at %s from now, the uptime is %s, expected %s", snapshotOffset, actual, expected)
		}
	}
}

func TestAnotherMachinesClockDoesNotDelayARecovery(t *testing.T) {
	now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	for terminationOffset, expected := range map[time.Duration]time.Duration{-time.Second: 9 * time.Second, time.Second: 11 * time.Second, time.Hour: 0} {
		if actual := scheduleAttempt(now.Add(terminationOffset), now, 10*time.Second).Sub(now); actual != expected {
			t.Errorf("with a termination at %s from now, the attempt is in %s, expected %s", terminationOffset, actual, expected)
		}
	}
}
