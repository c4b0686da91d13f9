// Package clientonly lists the settings that only Flink's own client reads when it submits to YARN, and how drey handles each.
package clientonly

import (
	"fmt"
	"strings"
)

// rule describes a setting that drey does not implement.
type rule struct {
	alternative string
	// isHarmless: the setting has no effect on the application that Flink's client submits.
	isHarmless bool
	// supportedValue is a value that describes what drey does.
	supportedValue string
}

var (
	clientProcessRule = rule{alternative: "drey runs neither that client nor Flink's scripts", isHarmless: true}
	hadoopConfRule    = rule{alternative: "drey reads HADOOP_CONF_DIR and YARN_CONF_DIR", isHarmless: true}
	providedRule      = rule{alternative: "list the jars under the cluster's libs:, which are stored once and cached on the nodes"}
	userJarRule       = rule{
		alternative: "drey loads the job's jar in the user class loader, and the cluster's libs: on the system class path", supportedValue: "DISABLED",
	}
)

// rules covers the keys of testdata/options.txt that package yarn and package spec do not implement.
var rules = map[string]rule{
	"yarn.provided.lib.dirs":   providedRule,
	"yarn.provided.usrlib.dir": providedRule,
	"yarn.flink-dist-jar":      {alternative: "set flink.home to a distribution that has that jar"},
	"yarn.staging-directory":   {alternative: "drey stages an application's files in the directory that state: names"},
	"yarn.file-replication":    {alternative: "drey's files get the default replication of HDFS, which `hdfs dfs -setrep` changes"},
	"yarn.application.id":      {alternative: "to use a running session, give the cluster application: with that id"},
	// The JobManager reads this setting too, but only the client builds the class path.
	"yarn.classpath.include-user-jar":       userJarRule,
	"yarn.per-job-cluster.include-user-jar": userJarRule,
	"yarn.security.kerberos.localized-keytab-path": {
		alternative: "drey ships a keytab as krb5.keytab, and security.kerberos.login.keytab names one that is on the nodes", supportedValue: "krb5.keytab",
	},
	"yarn.security.appmaster.delegation.token.services": {
		alternative: "give the cluster kerberos: {principal, keytab}, with which Flink obtains the other tokens", supportedValue: "hadoopfs",
	},
	"$internal.yarn.log-config-file": {alternative: "put the log settings in conf-dir"},

	"env.hadoop.conf.dir":             hadoopConfRule,
	"env.yarn.conf.dir":               hadoopConfRule,
	"env.hbase.conf.dir":              {alternative: "list hbase-site.xml under files:", isHarmless: true},
	"rest.path":                       {alternative: "drey connects to the JobManager without a proxy", isHarmless: true},
	"$internal.deployment.config-dir": {alternative: "set conf-dir", isHarmless: true},
	"internal.cluster.execution-mode": clientProcessRule,
	"env.java.opts.client":            clientProcessRule,
	"env.java.opts.historyserver":     clientProcessRule,
	"env.java.opts.sql-gateway":       clientProcessRule,
	"env.log.dir":                     clientProcessRule,
	"env.pid.dir":                     clientProcessRule,
	"env.ssh.opts":                    clientProcessRule,
	"env.stdout-err.redirect-to-file": clientProcessRule,
	"rest.await-leader-timeout":       clientProcessRule,
	"rest.retry.delay":                clientProcessRule,
	"rest.retry.max-attempts":         clientProcessRule,
	"yarn.properties-file.location":   clientProcessRule,
}

// CheckSetting returns an error if drey would submit another application than Flink's client does with the setting, and a
// warning if the setting only configures that client. An empty value counts as unset.
func CheckSetting(key, value string) (warning string, err error) {
	rule, isListed := rules[key]
	switch value = strings.TrimSpace(value); {
	case !isListed || value == "" || strings.EqualFold(value, rule.supportedValue):
		return "", nil
	case rule.isHarmless:
		return fmt.Sprintf("only Flink's own client reads %s, so it has no effect; %s", key, rule.alternative), nil
	}
	return "", fmt.Errorf(`only Flink's own client implements %s; remove it, or set it to %q under config: (%s)`, key, rule.supportedValue, rule.alternative)
}
