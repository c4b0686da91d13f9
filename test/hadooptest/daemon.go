package hadooptest

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"drey/test/fixture"
	"drey/test/wait"
)

// Daemon is one of Hadoop's servers, by its main class.
type Daemon string

// The daemons of a cluster.
const (
	NameNode        Daemon = "hdfs.server.namenode.NameNode"
	DataNode        Daemon = "hdfs.server.datanode.DataNode"
	ResourceManager Daemon = "yarn.server.resourcemanager.ResourceManager"
	NodeManager     Daemon = "yarn.server.nodemanager.NodeManager"

	SecondNameNode        = NameNode + standbySuffix
	SecondResourceManager = ResourceManager + standbySuffix

	standbySuffix = "-2"
)

func (d Daemon) mainClass() Daemon {
	class, _, _ := strings.Cut(string(d), hostSeparator)
	return Daemon(strings.TrimSuffix(class, standbySuffix))
}

// instanceID distinguishes the two instances of a daemon in the configuration.
func (d Daemon) instanceID() string {
	if d == d.mainClass() {
		return "m1"
	}
	return "m2"
}

const startTimeout, pollInterval = 3 * time.Minute, 100 * time.Millisecond

type process struct {
	*os.Process
	exited chan struct{}
}

func (c *Cluster) newJavaCommand(ctx context.Context, daemon Daemon, args ...string) *exec.Cmd {
	newCommand := exec.CommandContext
	if c.network != nil {
		newCommand = c.findHost(daemon).NewCommand
	}
	command := newCommand(ctx, filepath.Join(c.javaHome, "bin", "java"), append([]string{
		"--add-opens=java.base/java.lang=ALL-UNNAMED", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
		"-Djava.io.tmpdir=" + c.dataDir(), "-cp", c.Classpath, "org.apache.hadoop." + string(daemon.mainClass()),
	}, args...)...)
	command.Dir = c.dir
	command.Env = []string{"JAVA_HOME=" + c.javaHome, "PATH=/usr/bin:/bin", "LANG=C.UTF-8"}
	if c.KDC != nil {
		command.Env = append(command.Env, "KRB5CCNAME="+c.TicketCache(daemonUser),
			"JDK_JAVA_OPTIONS=--add-exports=java.security.jgss/sun.security.krb5=ALL-UNNAMED "+c.KerberosOption())
	}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: c.watchdog.ProcessGroup}
	return command
}

func (c *Cluster) runTool(ctx context.Context, class string, args ...string) error {
	return fixture.Run(c.newJavaCommand(ctx, Daemon(class), args...))
}

// SetSafeMode enters or leaves safe mode, in which the NameNode rejects writes.
func (c *Cluster) SetSafeMode(ctx context.Context, on bool) error {
	return c.runTool(ctx, "hdfs.tools.DFSAdmin", "-safemode", map[bool]string{true: "enter", false: "leave"}[on])
}

// LogFile returns the path of a daemon's log, which exists until Stop.
func (c *Cluster) LogFile(daemon Daemon) string { return filepath.Join(c.dir, string(daemon)+".log") }

// Kill sends SIGKILL to a daemon. A NodeManager's containers keep running.
func (c *Cluster) Kill(daemon Daemon) {
	c.mutex.Lock()
	running := c.daemons[daemon]
	delete(c.daemons, daemon)
	c.mutex.Unlock()
	if running != nil {
		_ = running.Kill() // It may have exited already.
		<-running.exited
	}
	c.recordContainers()
}

// Restart kills a daemon if it is running, starts it at the same addresses and waits until it is ready. Without high
// availability, a ResourceManager forgets its applications.
func (c *Cluster) Restart(ctx context.Context, daemon Daemon) error {
	c.Kill(daemon)
	log, err := os.OpenFile(c.LogFile(daemon), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	command := c.newJavaCommand(context.WithoutCancel(ctx), daemon, c.getIdentityArgs(daemon)...)
	command.Stdout, command.Stderr = log, log
	if err := command.Start(); err != nil {
		return err
	}
	started := &process{command.Process, make(chan struct{})}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		_ = command.Wait() // A daemon exits only by a signal.
		close(started.exited)
		cancel(os.ErrProcessDone)
	}()
	c.mutex.Lock()
	c.daemons[daemon] = started
	c.mutex.Unlock()

	if err := wait.Until(ctx, startTimeout, pollInterval, func() bool { return c.isReady(ctx, daemon) }); err != nil {
		text, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%s did not start: %w\n%s", daemon, err, text[max(0, len(text)-4000):])
	}
	return nil
}

func (c *Cluster) isReady(ctx context.Context, daemon Daemon) bool {
	const state = "/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState"
	switch daemon {
	case NameNode, SecondNameNode:
		return c.hasResponseText(ctx, daemon, state, `"FSState" : "Operational"`) && c.hasResponseText(ctx, daemon, state, `"NumLiveDataNodes" : 1`)
	case DataNode:
		return c.isReady(ctx, NameNode) && c.hasResponseText(ctx, daemon, "/jmx?qry=Hadoop:service=DataNode,name=DataNodeInfo", `\"RUNNING\"`)
	default:
		nodes := c.listNodeManagers()
		hasNodes := func(manager Daemon) bool {
			return c.hasResponseText(ctx, manager, "/ws/v1/cluster/metrics", fmt.Sprintf(`"activeNodes":%d`, len(nodes)))
		}
		areNodesReady := hasNodes(ResourceManager) || hasNodes(SecondResourceManager)
		for _, node := range nodes {
			areNodesReady = areNodesReady && c.hasResponseText(ctx, node, "/ws/v1/node/info", "nodeInfo")
		}
		return areNodesReady && (daemon.mainClass() == NodeManager || c.hasInitialized(ctx, daemon))
	}
}

// hasInitialized is false for a ResourceManager that is still recovering, which may have registered its nodes already.
func (c *Cluster) hasInitialized(ctx context.Context, manager Daemon) bool {
	info, err := c.sendRequest(ctx, http.MethodGet, c.urls[manager]+"/ws/v1/cluster/info", "")
	return err == nil && strings.Contains(string(info), "clusterInfo") && !strings.Contains(string(info), `"INITIALIZING"`)
}
