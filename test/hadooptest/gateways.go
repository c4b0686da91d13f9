package hadooptest

import (
	"context"
	_ "embed"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"drey/test/maven"
	"drey/test/wait"
)

// The gateways run on HDFSHost at their default ports. They need Options.Network, no security, and the superuser as a proxy user.
const (
	router Daemon = "hdfs.server.federation.router.DFSRouter"
	httpFS Daemon = "fs.http.server.HttpFSServerWebServer"

	routerRPCPort, routerWebPort, httpFSPort = "8888", "50071", "14000"
)

//go:embed gateways.xml
var gatewaysPOM []byte

// InstallGateways returns the directory of the gateways' jars, and downloads them unless they are cached.
func InstallGateways(ctx context.Context) (string, error) {
	return maven.FetchJars(ctx, "hadoop-gateways", Options{}.getVersion(), gatewaysPOM)
}

// StartRouter starts a federation router that runs until ctx is done, and returns its file system as hdfs://host:port.
func (c *Cluster) StartRouter(ctx context.Context) (string, error) {
	const prefix = "dfs.federation.router."
	site := settings{
		"dfs.nameservices":             "ns",
		"dfs.namenode.rpc-address.ns":  c.addresses["dfs.namenode.rpc-address"],
		"dfs.namenode.http-address.ns": c.addresses["dfs.namenode.http-address"],

		prefix + "default.nameserviceId":        "ns",
		prefix + "monitor.namenode":             "ns",
		prefix + "monitor.localnamenode.enable": "false",
		prefix + "safemode.enable":              "false",
		prefix + "heartbeat.interval":           "1000",
		prefix + "cache.ttl":                    "1s",
		prefix + "store.driver.class":           "org.apache.hadoop.hdfs.server.federation.store.driver.impl.StateStoreFileImpl",
		prefix + "store.driver.file.directory":  filepath.Join(c.dataDir(), "router"),
	}
	return "hdfs://" + c.findHost(router).Name + ":" + routerRPCPort, c.startGateway(ctx, router, routerWebPort, site)
}

// StartHTTPFS starts an HttpFS server that runs until ctx is done, and returns its file system as webhdfs://host:port.
func (c *Cluster) StartHTTPFS(ctx context.Context) (string, error) {
	site := settings{"httpfs.http.port": httpFSPort}
	return "webhdfs://" + c.findHost(httpFS).Name + ":" + httpFSPort, c.startGateway(ctx, httpFS, httpFSPort, site)
}

// startGateway returns once the gateway serves WebHDFS at webPort.
func (c *Cluster) startGateway(ctx context.Context, gateway Daemon, webPort string, site settings) error {
	jars, err := InstallGateways(ctx)
	if err != nil {
		return err
	}
	confDir := filepath.Join(c.dir, string(gateway))
	if err := createWebDirectories(confDir); err != nil {
		return err
	}
	site["fs.defaultFS"], site["hadoop.tmp.dir"] = c.HDFS, c.dataDir()
	if err := site.writeFiles(confDir); err != nil {
		return err
	}
	log, err := os.Create(c.LogFile(gateway))
	if err != nil {
		return err
	}
	defer log.Close()
	command := c.newJavaCommand(ctx, gateway)
	command.Stdout, command.Stderr = log, log
	index := slices.Index(command.Args, "-cp")
	command.Args = slices.Replace(command.Args, index, index+2, "-cp", confDir+":"+c.Classpath+":"+filepath.Join(jars, "*"),
		"-Dhttpfs.home.dir="+confDir, "-Dhttpfs.config.dir="+confDir, "-Dhttpfs.log.dir="+c.dataDir(), "-Dhttpfs.temp.dir="+c.dataDir())
	if err := command.Start(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() { cancel(command.Wait()) }()
	address := fmt.Sprintf("http://%s:%s/webhdfs/v1/team?op=GETFILESTATUS", c.findHost(gateway).Name, webPort)
	var requestErr error
	if err := wait.Until(ctx, startTimeout, pollInterval, func() bool {
		_, requestErr = c.sendRequest(ctx, http.MethodGet, address, "")
		return requestErr == nil
	}); err != nil {
		text, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%s did not start: %w: %w\n%s", gateway, err, requestErr, text[max(0, len(text)-4000):])
	}
	return nil
}
