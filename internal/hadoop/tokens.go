package hadoop

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"drey/internal/concurrent"
	"drey/internal/storage"
)

// Token is a delegation token, with which an application accesses a file system as its user.
type Token struct {
	// Service is the key under which Hadoop's clients select the token.
	Service string
	// Secret is the token in the encoding of Hadoop's REST APIs.
	Secret string
}

var tokenKinds = map[string]string{"hdfs": "HDFS_DELEGATION_TOKEN", "webhdfs": "WEBHDFS delegation", "swebhdfs": "SWEBHDFS delegation"}

// mountTokenTimeout limits how long an unreachable ViewFS mount delays a start.
const mountTokenTimeout = 10 * time.Second

// FetchTokens fetches a token, which the ResourceManager may renew, for each HDFS that holds one of the paths. A viewfs://
// path stands for all its mounts. One that issues no token is omitted, since the job may never use it.
func (c *Config) FetchTokens(ctx context.Context, paths ...string) ([]Token, error) {
	var tokens []Token
	var mountRoots []string
	for _, path := range paths {
		for _, target := range c.listMounts(path) {
			scheme, authority, _ := storage.Split(target)
			mountRoots = append(mountRoots, scheme+"://"+authority+"/")
		}
		token, err := c.fetchMissingToken(ctx, path, tokens)
		if err != nil {
			return nil, err
		}
		tokens = appendToken(tokens, token)
	}
	slices.Sort(mountRoots)
	ctx, cancel := context.WithTimeout(ctx, mountTokenTimeout)
	defer cancel()
	mountTokens, _ := concurrent.MapAll(len(mountRoots)+1, slices.Compact(mountRoots), func(root string) (Token, error) {
		return c.fetchMissingToken(ctx, root, tokens)
	})
	for _, token := range mountTokens {
		tokens = appendToken(tokens, token)
	}
	return tokens, nil
}

func hasService(tokens []Token, service string) bool {
	return slices.ContainsFunc(tokens, func(t Token) bool { return t.Service == service })
}

// appendToken omits the zero Token, and a second token for a service.
func appendToken(tokens []Token, token Token) []Token {
	if token.Service == "" || hasService(tokens, token.Service) {
		return tokens
	}
	return append(tokens, token)
}

// fetchMissingToken returns the zero Token if path is not on HDFS, or if fetched has the token of its file system.
func (c *Config) fetchMissingToken(ctx context.Context, path string, fetched []Token) (Token, error) {
	scheme, authority, _ := storage.Split(c.Qualify(path))
	if tokenKinds[scheme] == "" {
		return Token{}, nil
	}
	service, err := c.resolveTokenService(ctx, scheme, authority)
	if err != nil || hasService(fetched, service) {
		return Token{}, err
	}
	secret, err := c.fetchToken(ctx, scheme, authority, service)
	if err != nil {
		return Token{}, fmt.Errorf("get a delegation token for %s://%s: %w", scheme, authority, err)
	}
	return Token{service, secret}, nil
}

func (c *Config) fetchToken(ctx context.Context, scheme, authority, service string) (string, error) {
	renewer := c.Get("yarn.resourcemanager.principal")
	if renewer == "" {
		return "", fmt.Errorf("%s has no yarn.resourcemanager.principal, the token's renewer: copy the cluster's yarn-site.xml", c.describeSource())
	}
	manager, err := c.ResourceManager()
	if err != nil {
		return "", err
	}
	nameNode, err := c.NameNode(scheme, authority)
	if err != nil {
		return "", err
	}
	renewer = strings.Replace(renewer, "_HOST", strings.ToLower(manager.URL().Hostname()), 1)
	return nameNode.fetchDelegationToken(ctx, url.Values{"renewer": {renewer}, "kind": {tokenKinds[scheme]}, "service": {service}})
}

func (s *Service) fetchDelegationToken(ctx context.Context, parameters url.Values) (string, error) {
	query := url.Values{"op": {"GETDELEGATIONTOKEN"}}
	maps.Copy(query, parameters)
	var token struct{ URLString string }
	err := s.Call(ctx, Request{Path: "/webhdfs/v1/", Query: query}, "Token", &token)
	return token.URLString, err
}

// resolveTokenService names a file system as its clients do: by its nameservice, else by its address.
func (c *Config) resolveTokenService(ctx context.Context, scheme, authority string) (string, error) {
	if c.Get("dfs.client.failover.proxy.provider."+authority) != "" || len(c.List("dfs.ha.namenodes."+authority)) > 1 {
		return "ha-" + scheme + ":" + authority, nil
	}
	address := url.URL{Host: cmp.Or(c.Get("dfs.namenode.rpc-address."+authority), authority)}
	host := strings.ToLower(address.Hostname())
	if !strings.EqualFold(c.Get("hadoop.security.token.service.use_ip"), "false") {
		ips, err := net.DefaultResolver.LookupIP(ctx, "ip4", host)
		if err != nil {
			return "", &UnreachableError{"NameNode", authority, err}
		}
		host = ips[0].String()
	}
	defaultPorts := map[string]string{"hdfs": defaultRPCPort, "webhdfs": httpProtocol.nameNodePort, "swebhdfs": httpsProtocol.nameNodePort}
	return net.JoinHostPort(host, cmp.Or(address.Port(), defaultPorts[scheme])), nil
}
