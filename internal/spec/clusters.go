package spec

import (
	"cmp"
	"net/url"
	"slices"

	"go.yaml.in/yaml/v4"

	"drey/internal/cluster"
)

// The clusters of a job file that names none.
const (
	defaultCluster = "local"
	// defaultApplicationCluster runs the jobs that cannot share a session.
	defaultApplicationCluster = "local-application"
)

func (f *File) loadClusters(mapping *yaml.Node, fileScope *scope) error {
	f.Clusters, f.clusterKeys = map[string]cluster.Spec{}, map[string]clusterKeys{}
	if len(mapping.Content) == 0 {
		f.Clusters[defaultCluster] = cluster.Spec{Name: defaultCluster, Type: cluster.Local, Mode: cluster.Session}
		f.clusterNames = []string{defaultCluster}
	}
	return decodeNamedEntries("cluster", mapping, func(name scalar, entry *yaml.Node) error {
		var keys clusterKeys
		if err := decodeKeys("cluster "+name.raw, entry, &keys); err != nil {
			return err
		}
		spec := keys.resolveSpec(name, fileScope)
		f.Clusters[spec.Name], f.clusterKeys[spec.Name] = spec, keys
		f.clusterNames = append(f.clusterNames, spec.Name)
		return cmp.Or(fileScope.err, keys.validateSpec(spec, name), keys.validateAccess(spec))
	})
}

func (k clusterKeys) resolveSpec(name scalar, fileScope *scope) cluster.Spec {
	expand := func(source scalar, valid ...string) string {
		value := fileScope.expandVariables(source)
		if source.isSet() && len(valid) > 0 && !slices.Contains(valid, value) {
			fileScope.failf(source, "unknown %s %q; %s", source.key, source.raw, getNameHint(value, valid))
		}
		return value
	}
	spec := cluster.Spec{
		Name:        name.raw,
		Type:        cluster.Type(expand(k.Type, string(cluster.Local), string(cluster.YARN), string(cluster.Remote))),
		Mode:        cluster.Mode(expand(k.Mode, string(cluster.Session), string(cluster.Application))),
		URL:         expand(k.URL),
		Application: expand(k.Application),
		Queue:       expand(k.Queue),
		NodeLabel:   expand(k.NodeLabel),
	}
	for _, tag := range k.Tags {
		spec.Tags = append(spec.Tags, expand(tag))
	}
	if spec.Type == cluster.YARN && spec.IsOwned() {
		spec.Mode = cmp.Or(spec.Mode, cluster.Application)
	}
	spec.Mode = cmp.Or(spec.Mode, cluster.Session)
	return spec
}

// validateSpec rejects the keys that would have no effect on this kind of cluster.
func (k clusterKeys) validateSpec(spec cluster.Spec, name scalar) error {
	placement := cmp.Or(k.Queue, k.NodeLabel, cmp.Or(k.Tags...))
	yarnOnly := cmp.Or(k.Application, placement)
	startupOnly := cmp.Or(placement, k.ConfDir, k.Config.getFirstPosition("config"), k.Env.getFirstPosition("env"), cmp.Or(k.Libs...), cmp.Or(k.Plugins...))
	switch {
	case !k.Type.isSet():
		return name.errorf("cluster %s has no type; add type: local, yarn or remote", spec.Name)
	case spec.Type != cluster.YARN && yarnOnly.isSet():
		return yarnOnly.errorf("%s is for a cluster of type yarn; remove it", yarnOnly.key)
	case spec.Type != cluster.Remote && k.URL.isSet():
		return k.URL.errorf("url is for a cluster of type remote; remove it, or change the type")
	case !spec.IsOwned() && spec.Mode != cluster.Session:
		return k.Mode.errorf("drey does not start cluster %s, so it must be a session; remove mode: %s", spec.Name, k.Mode.raw)
	case !spec.IsOwned() && startupOnly.isSet():
		return startupOnly.errorf("drey does not start cluster %s, so %s has no effect; set it where the cluster is started",
			spec.Name, startupOnly.key)
	case spec.Type != cluster.Remote:
		return nil
	case !k.URL.isSet():
		return name.errorf(`cluster %s has no url; add one such as url: "http://host:8081"`, spec.Name)
	}
	address, err := url.Parse(spec.URL)
	if err != nil || address.Host == "" || !slices.Contains([]string{"http", "https"}, address.Scheme) {
		return k.URL.errorf(`url is not an http or https URL; write Flink's REST address, such as "http://host:8081"`)
	}
	if address.User != nil {
		return k.URL.errorf("url contains a user or a password, which drey would store and print; move them to auth")
	}
	return nil
}

// getFirstPosition returns a scalar with key and the line of the first setting, or the zero scalar.
func (l settingLayers) getFirstPosition(key string) scalar {
	if settings := slices.Concat(l...); len(settings) > 0 {
		return scalar{key: key, line: settings[0].Line}
	}
	return scalar{}
}
