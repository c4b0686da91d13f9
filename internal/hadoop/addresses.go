package hadoop

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"drey/internal/storage"
)

const (
	defaultRPCPort       = "8020"
	defaultRouterRPCPort = "8888"
	routerKeyPrefix      = "dfs.federation.router."
)

// webProtocol holds the scheme, the address keys and the default ports of either HTTP or HTTPS.
type webProtocol struct {
	scheme, nameNodeKey, nameNodePort, resourceManagerKey, resourceManagerPort, routerPort string
}

var (
	httpProtocol  = webProtocol{"http", "dfs.namenode.http-address", "9870", "yarn.resourcemanager.webapp.address", "8088", "50071"}
	httpsProtocol = webProtocol{"https", "dfs.namenode.https-address", "9871", "yarn.resourcemanager.webapp.https.address", "8090", "50072"}
)

func (c *Config) getWebProtocol(policyKey string) webProtocol {
	if strings.EqualFold(c.Get(policyKey), "HTTPS_ONLY") {
		return httpsProtocol
	}
	return httpProtocol
}

// DefaultFS returns the file system of a path that names none, such as hdfs://namenode:8020.
func (c *Config) DefaultFS() string { return cmp.Or(c.Get("fs.defaultFS"), c.Get("fs.default.name")) }

// Qualify gives hdfs:///path the authority of fs.defaultFS. Any other path is only cleaned.
func (c *Config) Qualify(path string) string {
	scheme, authority, name := storage.Split(path)
	if defaultScheme, defaultAuthority, _ := storage.Split(c.DefaultFS()); scheme != "" && scheme == defaultScheme {
		return scheme + "://" + cmp.Or(authority, defaultAuthority) + name
	}
	return storage.Clean(path)
}

// ResourceManager returns the active and standby ResourceManagers.
func (c *Config) ResourceManager() (*Service, error) {
	protocol := c.getWebProtocol("yarn.http.policy")
	suffixes := []string{""}
	if strings.EqualFold(c.Get("yarn.resourcemanager.ha.enabled"), "true") {
		suffixes = c.listKeySuffixes("", "yarn.resourcemanager.ha.rm-ids")
	}
	var hosts []string
	for _, suffix := range suffixes {
		host := c.Get("yarn.resourcemanager.hostname" + suffix)
		hosts = append(hosts, resolveWebAddress(c.Get(protocol.resourceManagerKey+suffix), protocol.resourceManagerPort,
			host, c.Get("yarn.resourcemanager.address"+suffix), c.getDefaultHost("yarn-site.xml")))
	}
	if slices.Contains(hosts, "") {
		return nil, fmt.Errorf("%s names no ResourceManager: set HADOOP_CONF_DIR or YARN_CONF_DIR to a directory whose "+
			"yarn-site.xml has yarn.resourcemanager.hostname", c.describeSource())
	}
	return c.newService("ResourceManager", protocol, hosts)
}

// getDefaultHost returns the host that Hadoop uses if siteFile exists and names none, or "".
func (c *Config) getDefaultHost(siteFile string) string {
	if slices.ContainsFunc(c.Files, func(path string) bool { return strings.HasSuffix(path, siteFile) }) {
		return "localhost"
	}
	return ""
}

// NodeManager returns the YARN node whose web server is at host:port.
func (c *Config) NodeManager(address string) (*Service, error) {
	return c.newService("NodeManager", c.getWebProtocol("yarn.http.policy"), []string{address})
}

// NameNode returns the WebHDFS servers behind the scheme and authority of an hdfs, webhdfs or swebhdfs path.
func (c *Config) NameNode(scheme, authority string) (*Service, error) {
	if _, authority, _ = storage.Split(c.Qualify(scheme + "://" + authority)); authority == "" {
		return nil, fmt.Errorf("%s:/// names no NameNode, and neither does fs.defaultFS in %s: set HADOOP_CONF_DIR, "+
			"or write webhdfs://HOST:PORT/PATH", scheme, c.describeSource())
	}
	protocol := map[string]webProtocol{"hdfs": c.getWebProtocol("dfs.http.policy"), "webhdfs": httpProtocol, "swebhdfs": httpsProtocol}[scheme]
	var hosts []string
	rpcAddresses := map[string]string{}
	switch {
	case slices.Contains(c.List("dfs.nameservices"), authority):
		for _, suffix := range c.listNameNodeSuffixes(authority) {
			rpcAddress := c.Get("dfs.namenode.rpc-address" + suffix)
			host := c.getNameNodeAddress(protocol, suffix, rpcAddress)
			hosts, rpcAddresses[host] = append(hosts, host), rpcAddress
		}
	case scheme == "hdfs":
		hosts = []string{c.findNameNodeByRPCAddress(protocol, authority)}
	default:
		hosts = []string{addDefaultPort(authority, protocol.nameNodePort)}
	}
	// A guessed address could belong to another file system, where all state would seem absent.
	if slices.Contains(hosts, "") {
		return nil, fmt.Errorf("%s gives no web address for %s://%s: set HADOOP_CONF_DIR to that cluster's, or write "+
			"webhdfs://HOST:PORT/PATH with the NameNode's web port", c.describeSource(), scheme, authority)
	}
	service, err := c.newService("NameNode", protocol, hosts)
	if err == nil {
		// A webhdfs:// address needs no configuration, so it may be any NameNode of a nameservice.
		service.mayHaveObserver = scheme != "hdfs" || c.Get("dfs.nameservices") != ""
		service.rpcAddresses = rpcAddresses
	}
	return service, err
}

// findNameNodeByRPCAddress returns the web address of the NameNode with the given RPC address, or "".
func (c *Config) findNameNodeByRPCAddress(protocol webProtocol, rpcAddress string) string {
	matches := func(other string) bool {
		return strings.EqualFold(addDefaultPort(other, defaultRPCPort), addDefaultPort(rpcAddress, defaultRPCPort))
	}
	for _, nameservice := range c.List("dfs.nameservices") {
		for _, suffix := range c.listNameNodeSuffixes(nameservice) {
			if matches(c.Get("dfs.namenode.rpc-address" + suffix)) {
				return c.getNameNodeAddress(protocol, suffix, rpcAddress)
			}
		}
	}
	if _, defaultAuthority, _ := storage.Split(c.DefaultFS()); matches(defaultAuthority) || matches(c.Get("dfs.namenode.rpc-address")) {
		return c.getNameNodeAddress(protocol, "", rpcAddress)
	}
	return ""
}

func (c *Config) getNameNodeAddress(protocol webProtocol, suffix, rpcAddress string) string {
	address := c.Get(protocol.nameNodeKey + suffix)
	if isConfigured := suffix != "" && address != ""; !isConfigured && c.isRouter(rpcAddress) {
		routerAddress := url.URL{Host: c.Get(routerKeyPrefix + protocol.scheme + "-address")}
		return resolveWebAddress(":"+routerAddress.Port(), protocol.routerPort, rpcAddress)
	}
	if _, port, _ := net.SplitHostPort(c.Get(protocol.nameNodeKey)); address == "" {
		address = ":" + port
	}
	return resolveWebAddress(address, protocol.nameNodePort, rpcAddress)
}

// isRouter reports whether the configuration has the addresses of federation routers, and rpcAddress has their RPC port.
func (c *Config) isRouter(rpcAddress string) bool {
	routerRPC := url.URL{Host: c.Get(routerKeyPrefix + "rpc-address")}
	hasRouters := cmp.Or(routerRPC.Host, c.Get(routerKeyPrefix+"http-address"), c.Get(routerKeyPrefix+"https-address")) != ""
	return hasRouters && (&url.URL{Host: rpcAddress}).Port() == cmp.Or(routerRPC.Port(), defaultRouterRPCPort)
}

func (c *Config) listNameNodeSuffixes(nameservice string) []string {
	return c.listKeySuffixes("."+nameservice, "dfs.ha.namenodes."+nameservice)
}

// listKeySuffixes returns the key suffix of each server that idsKey lists.
func (c *Config) listKeySuffixes(base, idsKey string) []string {
	var suffixes []string
	for _, id := range c.List(idsKey) {
		suffixes = append(suffixes, base+"."+id)
	}
	if suffixes == nil {
		return []string{base}
	}
	return suffixes
}

// resolveWebAddress returns host:port for address. A wildcard address takes its host from others. It returns "" if none
// names a host.
func resolveWebAddress(address, defaultPort string, others ...string) string {
	port := cmp.Or((&url.URL{Host: address}).Port(), defaultPort)
	for _, candidate := range append([]string{address}, others...) {
		if host := (&url.URL{Host: candidate}).Hostname(); host != "" && !net.ParseIP(host).IsUnspecified() {
			return net.JoinHostPort(host, port)
		}
	}
	return ""
}

func addDefaultPort(address, defaultPort string) string {
	parsed := url.URL{Host: address}
	return net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), defaultPort))
}
