package yarn

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/runner"
	"drey/internal/storage"
)

const (
	classpathKey = "flink.yarn.application.classpath"
	templateKey  = "yarn.container-start-command-template"
	umaskKey     = "flink.hadoop.fs.permissions.umask-mode"

	defaultTemplate = "%java% %jvmmem% %jvmopts% %logging% %class% %args% %redirects%"
)

// aclKeys holds Flink's setting for each of YARN's access types.
var aclKeys = map[string]string{"VIEW_APP": "yarn.view.acls", "MODIFY_APP": "yarn.modify.acls"}

var bindKeys = []string{"rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"}

// buildConfig merges, in rising precedence: defaults for YARN, request.Config, and the settings that drey requires.
func (p *Provider) buildConfig(request cluster.Request, isSingleHost bool) (flink.Config, error) {
	for _, key := range aclKeys {
		if acl := request.Config[key]; acl != "*" && strings.Contains(acl, "*") {
			return nil, fmt.Errorf("%s is %q, and Flink accepts no pattern: list users and groups, or set it to *", key, acl)
		}
	}
	config := flink.Config{
		classpathKey: strings.Join(p.conf.List("yarn.application.classpath"), ","),
		// A request for a TaskManager waits for the next heartbeat, by default for up to five seconds.
		"yarn.heartbeat.interval":                   "1",
		"yarn.heartbeat.container-request-interval": "100",
	}
	startsTaskManagers := request.Mode == cluster.Application && !request.DefersTaskManagers
	if startsTaskManagers && request.Parallelism > 0 && request.Runtime.Version.AtLeast("1.19") {
		// The TaskManagers start while the run waits at its gate.
		config["slotmanager.number-of-slots.min"] = strconv.Itoa(request.Parallelism)
	}
	maps.Copy(config, request.Config)
	if request.NodeLabel != "" {
		config["yarn.application.node-label"] = request.NodeLabel
	}
	if label := config["yarn.application.node-label"]; label != "" {
		config["yarn.taskmanager.node-label"] = cmp.Or(config["yarn.taskmanager.node-label"], label)
	}
	configureAddresses(config, isSingleHost)
	if err := p.gateRecovery(config, isSingleHost); err != nil {
		return nil, err
	}
	applyClientSettings(config, request.Files)

	config["execution.target"] = "yarn-" + string(request.Mode)
	config["yarn.classpath.include-user-jar"] = "ORDER"
	if request.Mode == cluster.Application {
		config["pipeline.jars"] = runnerKey
		config["$internal.application.main"] = runner.MainClass
		config["$internal.pipeline.job-id"] = string(request.JobID)
	}
	return config, nil
}

// applyClientSettings translates settings that only Flink's client reads into those that the JobManager reads.
func applyClientSettings(config flink.Config, files []cluster.File) {
	for key, variable := range map[string]string{"env.log.level": "ROOT_LOG_LEVEL", "env.log.max": "MAX_LOG_FILE_NUMBER"} {
		if value := config[key]; value != "" {
			config["containerized.master.env."+variable], config["containerized.taskmanager.env."+variable] = value, value
		}
	}
	// A release that was recorded without the file keeps the nodes' configuration.
	hasKerberosConfig := slices.ContainsFunc(files, func(file cluster.File) bool { return file.Path == cluster.KerberosConfigPath })
	if hasKerberosConfig && config["security.kerberos.krb5-conf.path"] != "" {
		options := cmp.Or(config["env.java.opts.all"], config["env.java.opts"])
		config["env.java.opts.all"] = options + " -Djava.security.krb5.conf=" + cluster.KerberosConfigPath
	}
}

// isStateShared reports whether a group may write to the state directory. If that is unknown it returns true, since the group
// could otherwise not delete checkpoints.
func (p *Provider) isStateShared(ctx context.Context) bool {
	if p.getFilesDirectory() != p.projectDir {
		return false // The state is on S3.
	}
	stateDir, err := p.store.Stat(ctx, storage.Dir(p.projectDir))
	return err != nil || stateDir.IsGroupWritable
}

// allowGroupInUmask lets the group delete the checkpoints that Flink writes. The parent directories exclude other users. The
// rest of the mask is unchanged, since it also applies to the files of the job's sinks.
func allowGroupInUmask(umask string) string {
	const groupBits = 0o070
	mask, err := strconv.ParseUint(cmp.Or(umask, "022"), 8, 9)
	if err != nil {
		return "007"
	}
	return fmt.Sprintf("%03o", mask&^groupBits)
}

// configureAddresses removes the addresses of a single-host configuration, such as Flink's default one. If isSingleHost,
// Flink binds to the loopback address, as YARN does.
func configureAddresses(config flink.Config, isSingleHost bool) {
	// With a fixed port, a job's next run could not start on the node of its last.
	for _, key := range []string{"taskmanager.host", "rest.address", "jobmanager.rpc.address", "rest.port", "web.port", "jobmanager.web.port"} {
		delete(config, key)
	}
	for _, key := range bindKeys {
		switch {
		case isSingleHost:
			config[key] = cmp.Or(config[key], "127.0.0.1")
		case isLoopback(config[key]):
			delete(config, key)
		}
	}
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// isSingleHost also checks the nodes, since a ResourceManager behind a tunnel has a loopback address too.
func (p *Provider) isSingleHost(ctx context.Context) (bool, error) {
	service, err := p.resourceManager.getService()
	if err != nil || !isLoopback(service.URL().Hostname()) {
		return false, err
	}
	nodes, err := p.resourceManager.listNodes(ctx)
	return len(nodes) > 0 && !slices.ContainsFunc(nodes, func(n node) bool { return !isLoopback(n.Host) }), err
}
