// Package hadooptest runs a real HDFS and YARN for tests and benchmarks, on this machine's loopback address or on
// the hosts of a netns.Network. It needs java and, the first time, mvn.
package hadooptest

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"maps"
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"drey/internal/flink/dist"
	"drey/internal/kerberos"
	"drey/test/fixture"
	"drey/test/kdctest"
	"drey/test/lifeline"
	"drey/test/maven"
	"drey/test/netns"
	"drey/test/zktest"
)

// The Hadoop releases that drey is tested on.
const (
	DefaultVersion  = "3.5.0"
	PreviousVersion = "3.4.3"
	OldestVersion   = "3.3.6"
)

//go:embed pom.xml
var pom []byte

// Options configure a cluster. The zero value is HDFS and YARN without security.
type Options struct {
	// Version defaults to $DREY_TEST_HADOOP, else DefaultVersion.
	Version  string
	HDFSOnly bool
	// Kerberos secures RPC and the web servers with a KDC of the cluster's own.
	Kerberos bool
	// TLS disables plain HTTP. HDFS's web servers then also require a client certificate.
	TLS *Certificates
	// HighAvailability adds a standby NameNode and a standby ResourceManager.
	HighAvailability bool
	// Network spreads the daemons over the hosts of ListHostNames, with YARN's default heartbeat. It excludes HDFSOnly,
	// TLS and HighAvailability, and ListContainers finds nothing.
	Network *netns.Network
	// Settings override the defaults. A key's prefix selects its configuration file.
	Settings map[string]string
}

func (o Options) getVersion() string {
	return cmp.Or(o.Version, os.Getenv("DREY_TEST_HADOOP"), DefaultVersion)
}

// Cluster is a running Hadoop.
type Cluster struct {
	ConfDir string
	// Classpath holds ConfDir and Hadoop's jars.
	Classpath string
	// HDFS and WebHDFS name the same file system: hdfs://localhost:port and webhdfs://localhost:port.
	HDFS, WebHDFS string
	// The web addresses of the first NameNode and ResourceManager, as http://localhost:port.
	NameNodeURL, ResourceManagerURL string
	// KDC is nil without Kerberos.
	KDC *kdctest.KDC

	dir, javaHome, superuser string
	addresses                settings
	urls                     map[Daemon]string
	client                   http.Client
	login                    *kerberos.Login
	zooKeeper                *zktest.Server
	watchdog                 *lifeline.Watchdog
	network                  *netns.Network

	mutex      sync.Mutex
	daemons    map[Daemon]*process
	containers map[int]string
}

// Install returns the directory of Hadoop's jars and the home of a Java that runs them. It downloads what is not cached.
func Install(ctx context.Context, options Options) (jars, javaHome string, err error) {
	version := options.getVersion()
	if jars, err = maven.FetchJars(ctx, "hadoop", version, pom); err != nil {
		return "", "", err
	}
	java, err := fixture.ProvideJava(ctx, dist.JavaRange{Program: "Hadoop", Oldest: 17, Newest: dist.GetNewestJavaForHadoop(version)})
	return jars, java.Home, err
}

// Start returns once HDFS is writable and YARN has its nodes. Everyone may write to /tmp and /user, and Team to /team.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	jars, javaHome, err := Install(ctx, options)
	if err != nil {
		return nil, err
	}
	account, err := user.Current()
	if err != nil {
		return nil, err
	}
	c := &Cluster{superuser: account.Username, urls: map[Daemon]string{}, daemons: map[Daemon]*process{}, containers: map[int]string{}}
	c.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	c.javaHome, c.network = javaHome, options.Network
	if err := c.createDirectories(); err != nil {
		return nil, err
	}
	if c.watchdog, err = startWatchdog(c.nodeDir()); err != nil {
		return nil, errors.Join(err, os.RemoveAll(c.dir))
	}
	if err := c.startDaemons(ctx, jars, options); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *Cluster) startDaemons(ctx context.Context, jars string, options Options) error {
	if err := c.writeConfiguration(ctx, jars, options); err != nil {
		return err
	}
	daemons := append([]Daemon{NameNode, DataNode, ResourceManager}, c.listNodeManagers()...)
	if options.HDFSOnly {
		daemons = daemons[:2]
	}
	if err := c.runTool(ctx, string(NameNode), append(c.getIdentityArgs(NameNode), "-format", "-nonInteractive")...); err != nil {
		return err
	}
	if options.HighAvailability {
		daemons = append(daemons, SecondNameNode, SecondResourceManager)
		if err := os.CopyFS(c.nameDir(SecondNameNode), os.DirFS(c.nameDir(NameNode))); err != nil {
			return err
		}
	}
	group, groupCtx := errgroup.WithContext(ctx)
	for _, daemon := range daemons {
		group.Go(func() error { return c.Restart(groupCtx, daemon) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if options.HighAvailability {
		if err := c.promoteNameNode(ctx, NameNode); err != nil {
			return err
		}
	}
	return errors.Join(
		c.Mkdir(ctx, "/tmp", "", "", 0o777),
		c.Mkdir(ctx, "/tmp/logs", "", "", 0o777),
		c.Mkdir(ctx, "/user", "", "", 0o777),
		c.Mkdir(ctx, "/team", Owner, Team, 0o770))
}

func (c *Cluster) writeConfiguration(ctx context.Context, jars string, options Options) (err error) {
	if c.addresses, err = allocateAddresses(); err != nil {
		return err
	}
	if c.network != nil {
		c.assignHosts()
	}
	for key, address := range c.addresses {
		c.addresses[key] = cmp.Or(options.Settings[key], address)
	}
	c.ConfDir = filepath.Join(c.dir, "conf")
	c.Classpath = c.ConfDir + ":" + filepath.Join(jars, "*")
	c.HDFS = "hdfs://" + c.addresses["dfs.namenode.rpc-address"]
	c.WebHDFS = "webhdfs://" + c.addresses["dfs.namenode.http-address"]
	site := c.siteSettings()
	maps.Copy(site, c.addresses)
	if c.network != nil {
		c.useHosts(site)
	}
	if options.Kerberos {
		err = c.useKerberos(ctx, site)
	}
	if options.TLS != nil {
		err = errors.Join(err, c.useTLS(*options.TLS, site))
	}
	if options.HighAvailability {
		err = errors.Join(err, c.useHighAvailability(ctx, site))
	}
	if err != nil {
		return err
	}
	for daemon := range webKeys {
		c.urls[daemon] = c.webURL(c.addresses, daemon)
	}
	c.NameNodeURL, c.ResourceManagerURL = c.urls[NameNode], c.urls[ResourceManager]

	if err := createWebDirectories(c.ConfDir); err != nil {
		return err
	}
	maps.Copy(site, options.Settings)
	return site.writeFiles(c.ConfDir)
}

// createWebDirectories adds directories that the jars from Maven lack, and without which the web servers do not start.
func createWebDirectories(confDir string) (err error) {
	for _, name := range []string{"hdfs", "datanode", "router", "static"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(confDir, "webapps", name), 0o755))
	}
	return err
}

// Env returns the variables, as NAME=value, that point drey or Flink's scripts at the cluster.
func (c *Cluster) Env() []string {
	env := []string{"HADOOP_CONF_DIR=" + c.ConfDir, "HADOOP_CLASSPATH=" + c.Classpath}
	if c.KDC != nil {
		env = append(env, "KRB5_CONFIG="+c.KDC.Config)
	}
	return env
}

// EnvAs is Env for one of the cluster's users.
func (c *Cluster) EnvAs(user string) []string {
	if c.KDC != nil {
		return append(c.Env(), "KRB5CCNAME="+c.TicketCache(user))
	}
	return append(c.Env(), "HADOOP_USER_NAME="+user)
}

// LookupAs returns EnvAs in the shape of os.LookupEnv.
func (c *Cluster) LookupAs(user string) func(string) (string, bool) {
	return func(name string) (string, bool) {
		for _, entry := range c.EnvAs(user) {
			if value, ok := strings.CutPrefix(entry, name+"="); ok {
				return value, true
			}
		}
		return "", false
	}
}

// Stop kills the daemons and every container, and deletes the cluster's files.
func (c *Cluster) Stop() error {
	for _, daemon := range []Daemon{NodeManager, ResourceManager, SecondResourceManager, DataNode, NameNode, SecondNameNode} {
		c.Kill(daemon)
	}
	c.watchdog.Stop()
	err := errors.Join(c.killContainers(), os.RemoveAll(c.dir))
	if c.network != nil {
		err = errors.Join(err, c.cleanUpHosts())
	}
	if c.KDC != nil {
		err = errors.Join(err, c.KDC.Stop())
	}
	if c.zooKeeper != nil {
		err = errors.Join(err, c.zooKeeper.Stop())
	}
	return err
}

func (c *Cluster) nodeDir() string { return filepath.Join(c.dataDir(), "node") }
