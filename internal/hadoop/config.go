// Package hadoop reads Hadoop's configuration and talks to its web servers.
package hadoop

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"drey/internal/kerberos"
	"drey/internal/lazyregexp"
)

// Config is a client's view of a Hadoop cluster. It is safe for concurrent use.
type Config struct {
	// User is drey's Hadoop user name.
	User string
	// Files are the site files that were read.
	Files []string

	properties properties
	lookupEnv  kerberos.LookupEnv
	account    user.User
	client     *client
}

// defaults are Hadoop's own, for the keys that drey reads.
var defaults = map[string]string{
	"dfs.namenode.http-address":                  "0.0.0.0:9870",
	"dfs.namenode.https-address":                 "0.0.0.0:9871",
	"yarn.resourcemanager.hostname":              "0.0.0.0",
	"yarn.resourcemanager.webapp.address":        "${yarn.resourcemanager.hostname}:8088",
	"yarn.resourcemanager.webapp.https.address":  "${yarn.resourcemanager.hostname}:8090",
	"yarn.log-aggregation.file-formats":          "TFile",
	"yarn.nodemanager.remote-app-log-dir":        "/tmp/logs",
	"yarn.nodemanager.remote-app-log-dir-suffix": "logs",
	"yarn.application.classpath": "$HADOOP_CONF_DIR," +
		"$HADOOP_COMMON_HOME/share/hadoop/common/*,$HADOOP_COMMON_HOME/share/hadoop/common/lib/*," +
		"$HADOOP_HDFS_HOME/share/hadoop/hdfs/*,$HADOOP_HDFS_HOME/share/hadoop/hdfs/lib/*," +
		"$HADOOP_YARN_HOME/share/hadoop/yarn/*,$HADOOP_YARN_HOME/share/hadoop/yarn/lib/*",
}

// Load reads the site files in HADOOP_CONF_DIR and YARN_CONF_DIR, or in Hadoop's default directory if neither is set.
// Finding none is not an error, since a webhdfs:// path needs none.
func Load(env func(string) (string, bool)) (*Config, error) {
	return LoadWithCredentials(env, Credentials{})
}

// LoadWithCredentials is Load with other credentials than the user's own ticket.
func LoadWithCredentials(env func(string) (string, bool), credentials Credentials) (*Config, error) {
	c := &Config{properties: properties{}, lookupEnv: env, client: newClient(credentials, env)}
	if account, err := user.Current(); err == nil {
		c.account = *account
	}
	dirs, err := c.findConfigDirectories()
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"core-site.xml", "hdfs-site.xml", "yarn-site.xml"} {
		if name == "yarn-site.xml" {
			slices.Reverse(dirs)
		}
		if err := c.readFirstExisting(dirs, name); err != nil {
			return nil, err
		}
	}
	if c.User = cmp.Or(c.getKerberosUser(), c.lookupEnv.GetValue("HADOOP_USER_NAME"), c.account.Username); c.User == "" {
		return nil, fmt.Errorf("user id %d has no name to give to Hadoop: set HADOOP_USER_NAME", os.Getuid())
	}
	return c, nil
}

func (c *Config) findConfigDirectories() ([]string, error) {
	var dirs []string
	for _, variable := range []string{"HADOOP_CONF_DIR", "YARN_CONF_DIR"} {
		dir := c.lookupEnv.GetValue(variable)
		if dir == "" {
			continue
		}
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("%s is %s, which is not a directory: set it to the one that holds core-site.xml", variable, dir)
		}
		dirs = append(dirs, dir)
	}
	switch home := c.lookupEnv.GetValue("HADOOP_HOME"); {
	case dirs != nil:
		return dirs, nil
	case home != "":
		return []string{filepath.Join(home, "etc", "hadoop")}, nil
	}
	return []string{"/etc/hadoop/conf"}, nil
}

func (c *Config) readFirstExisting(dirs []string, name string) error {
	for _, dir := range dirs {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); !os.IsNotExist(err) {
			c.Files = append(c.Files, path)
			return c.properties.readSiteFile(path)
		}
	}
	return nil
}

// maxSubstitutions is Hadoop's bound on the variables in one value.
const maxSubstitutions = 20

var (
	variablePattern    = lazyregexp.New(`\$\{([^}$ ]+)\}`)
	envVariablePattern = lazyregexp.New(`^env\.(.*?)(?:(:?-)(.*))?$`)
)

// Get returns a setting, trimmed and with its variables replaced, or "". As in Hadoop, replacing stops at a variable
// that has no value.
func (c *Config) Get(key string) string {
	value, _ := c.getRawValue(key)
	for range maxSubstitutions {
		match := variablePattern().FindStringSubmatchIndex(value)
		if match == nil {
			break
		}
		replacement, ok := c.resolveVariable(value[match[2]:match[3]])
		if !ok {
			break
		}
		value = value[:match[0]] + replacement + value[match[1]:]
	}
	return strings.TrimSpace(value)
}

// List returns the items of a comma-separated setting.
func (c *Config) List(key string) []string {
	var items []string
	for item := range strings.FieldsFuncSeq(c.Get(key), func(r rune) bool { return r == ',' || r == '\n' }) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func (c *Config) getRawValue(key string) (string, bool) {
	if entry := c.properties[key]; entry.value != "" {
		return entry.value, true
	}
	value, ok := defaults[key]
	return value, ok
}

func (c *Config) resolveVariable(name string) (string, bool) {
	if match := envVariablePattern().FindStringSubmatch(name); match != nil {
		value, ok := c.lookupEnv(match[1])
		usesDefault := map[string]bool{"-": !ok, ":-": value == ""}
		if usesDefault[match[2]] {
			return match[3], true
		}
		return value, ok
	}
	switch name {
	case "user.name":
		return c.account.Username, true
	case "user.home":
		return c.account.HomeDir, true
	}
	return c.getRawValue(name)
}

// describeSource names the configuration in a message.
func (c *Config) describeSource() string {
	if len(c.Files) == 0 {
		return "Hadoop's configuration (none was found)"
	}
	return "Hadoop's configuration in " + filepath.Dir(c.Files[len(c.Files)-1])
}
