package spec

import (
	"cmp"
	"slices"

	"go.yaml.in/yaml/v4"

	"drey/internal/cluster"
)

// jobEntry is an entry under jobs:, merged with the defaults.
type jobEntry struct {
	jobKeys
	name       scalar
	cluster    string
	isDisabled bool
}

func (f *File) loadJobs(mapping *yaml.Node, defaults jobKeys, fileScope *scope) error {
	if programs := defaults.listPrograms(); len(programs) > 1 {
		return programs[1].errorf("defaults has both %s and %s; keep one", programs[0].key, programs[1].key)
	}
	if f.resolveClusterName(defaults.Cluster, fileScope); fileScope.err != nil {
		return fileScope.err
	}
	f.jobs = make(map[string]jobEntry, len(mapping.Content)/2)
	return decodeNamedEntries("job", mapping, func(name scalar, keys *yaml.Node) error {
		entry := jobEntry{jobKeys: defaults, name: name}
		entry.setProgram(jobKeys{})
		entry.Class = scalar{}
		if err := decodeKeys("job "+name.raw, keys, &entry.jobKeys); err != nil {
			return err
		}
		if err := entry.applyDefaultProgram(defaults); err != nil {
			return err
		}
		switch {
		case entry.Cluster.isSet():
			entry.cluster = f.resolveClusterName(entry.Cluster, fileScope)
		case entry.Python.isSet() && len(f.clusterKeys) == 0:
			entry.cluster = defaultApplicationCluster
			f.Clusters[entry.cluster] = cluster.Spec{Name: entry.cluster, Type: cluster.Local, Mode: cluster.Application}
		case len(f.clusterNames) == 1:
			entry.cluster = f.clusterNames[0]
		default:
			fileScope.failf(name, "job %s names no cluster; add cluster: to it or to defaults, and %s",
				name.raw, getNameHint("", f.clusterNames))
		}
		if entry.Python.isSet() && f.Clusters[entry.cluster].Mode == cluster.Session {
			fileScope.failf(entry.Python, "job %s is a Python program, which needs a cluster of its own; run it on a local or YARN cluster with mode: application", name.raw)
		}
		isEnabled := true
		fileScope.recordError(parseInto(&isEnabled, entry.Enabled, fileScope.expandVariables(entry.Enabled), parseSwitch))
		entry.isDisabled = !isEnabled
		f.checkStandby(entry, fileScope)
		entry.applyTimeZone(fileScope)
		f.jobs[name.raw], f.jobNames = entry, append(f.jobNames, name.raw)
		return fileScope.err
	})
}

func (k *jobKeys) listPrograms() []scalar {
	return slices.DeleteFunc([]scalar{k.Jar, k.SQL.getFirst(), k.Python, k.Pipeline}, func(program scalar) bool { return !program.isSet() })
}

func (k *jobKeys) setProgram(source jobKeys) {
	k.Jar, k.SQL, k.Python, k.Pipeline = source.Jar, source.SQL, source.Python, source.Pipeline
}

// applyDefaultProgram takes the default program where the job has none, and rejects the job's own keys for another kind.
func (j *jobEntry) applyDefaultProgram(defaults jobKeys) error {
	if len(j.listPrograms()) == 0 {
		j.setProgram(defaults)
	}
	programs := j.listPrograms()
	switch pythonKey := j.findOverride(defaults.pythonKeys); {
	case len(programs) == 0:
		return j.name.errorf("job %s has nothing to run; add jar:, sql:, python: or pipeline:", j.name.raw)
	case len(programs) > 1:
		return programs[1].errorf("job %s has both %s and %s; keep one", j.name.raw, programs[0].key, programs[1].key)
	case pythonKey.isSet() && !j.Python.isSet():
		return pythonKey.errorf("job %s has no python:, so %s has no effect; remove the key", j.name.raw, pythonKey.key)
	case j.Jar.isSet():
		j.Class = cmp.Or(j.Class, defaults.Class)
	case j.Class.isSet():
		return j.Class.errorf("job %s has %s:, which has no class; remove the key", j.name.raw, programs[0].key)
	}
	return nil
}

// findOverride returns a key that differs from defaults, or the zero scalar.
func (k pythonKeys) findOverride(defaults pythonKeys) scalar {
	for _, pair := range [][2]scalar{
		{cmp.Or(k.Modules...), cmp.Or(defaults.Modules...)}, {k.Requirements, defaults.Requirements},
		{k.Interpreter, defaults.Interpreter}, {k.Environment, defaults.Environment},
	} {
		if pair[0] != pair[1] && pair[0].isSet() {
			return pair[0]
		}
	}
	return scalar{}
}

func (f *File) resolveClusterName(reference scalar, fileScope *scope) string {
	name := fileScope.expandVariables(reference)
	if _, isKnown := f.Clusters[name]; reference.isSet() && !isKnown {
		fileScope.failf(reference, "unknown cluster %q; %s", reference.raw, getNameHint(name, f.clusterNames))
	}
	return name
}
