package campaign

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v4/process"

	"drey/test/hadooptest"
	"drey/test/harness"
)

// Prefixes of the main classes of Flink's containers.
const (
	jobManagerClass  = "org.apache.flink.yarn.entrypoint."
	taskManagerClass = "org.apache.flink.yarn.YarnTaskExecutorRunner"
	anyClass         = "org.apache.flink.yarn."
)

const (
	killTaskManager FaultKind = "kill a TaskManager"
	killJobManager  FaultKind = "kill a JobManager"
)

// Containers fail more often than daemons.
var frequentKinds = []FaultKind{killTaskManager, killTaskManager, killJobManager, KillServe}

func (s *stack) listInjectors() map[FaultKind]Injector {
	return map[FaultKind]Injector{
		killTaskManager:        s.newContainerKill(taskManagerClass),
		killJobManager:         s.newContainerKill(jobManagerClass),
		"kill the NodeManager": s.newDaemonRestart(hadooptest.NodeManager, false),
		"kill the NodeManager, and delete its recovery state":     s.newDaemonRestart(hadooptest.NodeManager, true),
		"kill the ResourceManager":                                s.newDaemonRestart(hadooptest.ResourceManager, false),
		"kill the ResourceManager, and delete its recovery state": s.newDaemonRestart(hadooptest.ResourceManager, true),
	}
}

// newDaemonRestart kills and restarts a daemon. With deleteState it forgets the running containers, as it does in Hadoop's
// default configuration.
func (s *stack) newDaemonRestart(daemon hadooptest.Daemon, deleteState bool) Injector {
	return func(*rand.Rand) bool {
		s.Hadoop.Kill(daemon)
		if deleteState {
			harness.Check(s.T, os.RemoveAll(s.getRecoveryDirectory(daemon)))
		}
		harness.Check(s.T, s.Hadoop.Restart(s.T.Context(), daemon))
		s.Logf("the daemon has restarted")
		return true
	}
}

func (s *stack) newContainerKill(class string) Injector {
	return func(random *rand.Rand) bool {
		s.WaitUntil("a container to kill", func() bool {
			live := s.listContainers(class)
			if len(live) == 0 {
				return false
			}
			target := live[random.IntN(len(live))]
			s.Logf("killing %s", target.id)
			return target.Kill() == nil
		})
		return true
	}
}

type container struct {
	*process.Process
	id string
}

// listContainers finds this cluster's JVMs among the machine's processes, since YARN may have lost track of them.
func (s *stack) listContainers(class string) []container {
	var found []container
	for _, p := range harness.Must(process.Processes())(s.T) {
		args, _ := p.CmdlineSlice() // It may have ended.
		hasClass := slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, class) })
		if !hasClass || filepath.Base(args[0]) != "java" { // The script that executes Java has the same arguments.
			continue
		}
		for _, arg := range args {
			if log, isInCluster := strings.CutPrefix(arg, "-Dlog.file="+filepath.Dir(s.Hadoop.ConfDir)+"/"); isInCluster {
				found = append(found, container{p, filepath.Base(filepath.Dir(log))})
			}
		}
	}
	slices.SortFunc(found, func(a, b container) int { return strings.Compare(a.id, b.id) })
	return found
}
