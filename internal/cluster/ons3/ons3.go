// Package ons3 lets the clusters that drey starts read and write a state directory on S3.
package ons3

import (
	"context"
	"maps"
	"strings"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/dist"
	"drey/internal/storage/s3"
)

// Hadoop's default chain supports neither profiles nor web identities. Keys in Flink's settings still come first.
const defaultCredentialProviders = "org.apache.hadoop.fs.s3a.TemporaryAWSCredentialsProvider," +
	"org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider,com.amazonaws.auth.DefaultAWSCredentialsProviderChain"

// Provider gives another provider's clusters Flink's S3 plugin and drey's endpoint. It passes on no keys: a local
// cluster inherits drey's AWS variables, and YARN's nodes have their own.
type Provider struct {
	cluster.Provider
	// Scheme is the state directory's.
	Scheme   string
	Service  *s3.Service
	Progress func(string)
}

// Reserve implements cluster.Provider.
func (p Provider) Reserve(ctx context.Context, request cluster.Request) (cluster.Instance, error) {
	request, err := p.addPlugin(ctx, request)
	if err != nil {
		return cluster.Instance{}, err
	}
	return p.Provider.Reserve(ctx, request)
}

// Start implements cluster.Provider.
func (p Provider) Start(ctx context.Context, instance cluster.Instance, request cluster.Request) error {
	request, err := p.addPlugin(ctx, request)
	if err != nil {
		return err
	}
	return p.Provider.Start(ctx, instance, request)
}

// Check implements cluster.Provider. It fetches the plugin, unless Flink itself is yet to be installed.
func (p Provider) Check(ctx context.Context, request cluster.Request) []cluster.Finding {
	if _, err := dist.FindInstalled(request.Runtime); err != nil || !request.IsOwned() {
		return p.Provider.Check(ctx, request)
	}
	request, err := p.addPlugin(ctx, request)
	return append(p.Provider.Check(ctx, request), cluster.NewFinding("S3 plugin", "Flink can read "+p.Scheme+"://", err))
}

func (p Provider) addPlugin(ctx context.Context, request cluster.Request) (cluster.Request, error) {
	if !request.IsOwned() {
		return request, nil
	}
	flinkDist, err := dist.FindOrInstall(ctx, request.Runtime, p.Progress)
	if err != nil {
		return request, err
	}
	plugin := dist.S3Hadoop
	if p.Scheme == "s3p" || p.Scheme == "s3" && flinkDist.HasPlugin(dist.S3Presto) {
		plugin = dist.S3Presto
	}
	if !flinkDist.HasPlugin(plugin) {
		if flinkDist, err = flinkDist.WithPlugin(ctx, plugin, p.Progress); err != nil {
			return request, err
		}
	}
	config := p.buildDefaultConfig(request, plugin)
	maps.Copy(config, request.Config)
	request.Runtime.Home, request.Config = flinkDist.Home, config
	return request, nil
}

func (p Provider) buildDefaultConfig(request cluster.Request, plugin dist.Plugin) flink.Config {
	// Sessions are identified by their settings, so this key rules out a session that lacks the plugin.
	config := flink.Config{"drey.plugin": string(plugin)}
	if p.Service.Endpoint != "" && !hasPluginSetting(request.Config, "endpoint") {
		config["s3.endpoint"] = p.Service.Endpoint
		if !hasPluginSetting(request.Config, "endpoint.region") {
			config["s3.endpoint.region"] = p.Service.Region
		}
		if !hasPluginSetting(request.Config, "path.style.access") {
			config["s3.path.style.access"] = "true"
		}
	}
	if request.Type == cluster.Local && !hasPluginSetting(request.Config, "aws.credentials.provider") {
		config["s3.aws.credentials.provider"] = defaultCredentialProviders
	}
	return config
}

// hasPluginSetting reports whether config sets the plugin option name, under any of its prefixes.
func hasPluginSetting(config flink.Config, name string) bool {
	for key := range config {
		if key = strings.ReplaceAll(key, "-", "."); strings.HasSuffix(key, "s3."+name) || strings.HasSuffix(key, "s3a."+name) {
			return true
		}
	}
	return false
}

// Unwrap returns the provider that p wraps.
func (p Provider) Unwrap() cluster.Provider { return p.Provider }

// CountFreeContainers implements cluster.CapacityReporter.
func (p Provider) CountFreeContainers(ctx context.Context, instance cluster.Instance) (count int, isKnown bool) {
	return cluster.CountFreeContainers(ctx, p.Provider, instance)
}
