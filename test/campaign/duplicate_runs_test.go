package campaign

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"syscall"
	"time"

	"drey/internal/flink"
	"drey/internal/flink/rest"
)

// watchForDuplicateRuns fails the test if two JobManagers run the same job at once. The output would not show that, since
// Kafka lets only one of two producers with the same transactional id commit.
func (s *stack) watchForDuplicateRuns() (stop func()) {
	// A JobManager is polled until it refuses connections, whatever state YARN reports for it.
	jobManagers := map[string]bool{}
	return s.runPeriodically(500*time.Millisecond, func(ctx context.Context) error {
		for _, address := range s.listJobManagers(ctx) {
			jobManagers[address] = true
		}
		for _, job := range jobs {
			addressesWithRun := slices.Collect(maps.Keys(jobManagers))
			// The second pass excludes that one run terminated and the other started between two requests.
			for range 2 {
				addressesWithRun = slices.DeleteFunc(addressesWithRun, func(address string) bool {
					running, err := hasLiveRun(ctx, address, flink.DeriveJobIDPrefix(s.Name, job))
					if errors.Is(err, syscall.ECONNREFUSED) {
						delete(jobManagers, address)
					}
					return !running
				})
				if len(addressesWithRun) < 2 {
					break
				}
			}
			if len(addressesWithRun) > 1 {
				return fmt.Errorf("job %s runs on several JobManagers: %s", job, addressesWithRun)
			}
		}
		return nil
	})
}

func hasLiveRun(ctx context.Context, address string, family flink.JobIDPrefix) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	listed, err := rest.New("http://"+address, http.DefaultTransport).ListJobs(ctx)
	return slices.ContainsFunc(listed, func(job rest.Job) bool { return family.Matches(job.ID) && !job.State.IsTerminal() }), err
}

// listJobManagers returns nothing while the ResourceManager is down.
func (s *stack) listJobManagers(ctx context.Context) (addresses []string) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, s.Hadoop.ResourceManagerURL+"/ws/v1/cluster/apps?states=RUNNING", nil)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	var reply struct {
		Apps struct {
			App []struct{ AMRPCAddress string }
		}
	}
	_ = json.NewDecoder(response.Body).Decode(&reply) // The ResourceManager may be killed during the response.
	for _, app := range reply.Apps.App {
		if app.AMRPCAddress != "" {
			addresses = append(addresses, app.AMRPCAddress)
		}
	}
	return addresses
}
