package yarn

import (
	"context"
	"fmt"

	"drey/internal/hadoop"
	"drey/internal/storage"
)

// recoveredAttemptDiagnostics marks the attempt that was current when the ResourceManager restarted. Its application is
// ACCEPTED until the master's next heartbeat, as it is during a failover. A later attempt has its own diagnostics.
const recoveredAttemptDiagnostics = "Attempt recovered after RM restart"

// A restarted ResourceManager responds before it has recovered its applications, and until then reports none.

func (m resourceManager) checkRecovered(ctx context.Context) error {
	info, err := m.getClusterInfo(ctx)
	// A standby also serves this endpoint, but redirects every request about applications.
	if info.State == "INITIALIZING" {
		return fmt.Errorf("%w: the ResourceManager is still starting, and has not recovered its applications yet", storage.ErrUnreachable)
	}
	return err
}

// getApplication returns "not found" only from a ResourceManager that has finished its recovery.
func (m resourceManager) getApplication(ctx context.Context, id string) (application, error) {
	if app, err := m.fetchApplication(ctx, id); !hadoop.IsNotFound(err) {
		return app, err
	}
	if err := m.checkRecovered(ctx); err != nil {
		return application{}, err
	}
	return m.fetchApplication(ctx, id)
}
