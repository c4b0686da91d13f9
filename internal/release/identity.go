package release

import (
	"maps"
	"slices"
)

// Equal reports whether a and b are the same release, so that a run of one need not be replaced to run the other.
// Their variables are comparable only if one was passed to the other's WithFingerprints.
func Equal(a, b Release) bool { return len(findDifferences(a, b)) == 0 }

// HasSameProgram reports whether both releases run the same jar or script with the same arguments.
func (r Release) HasSameProgram(other Release) bool {
	getProgram := func(r Release) Release {
		return Release{Jar: r.Jar, SQL: r.SQL, SQLPrelude: r.SQLPrelude, Python: r.Python, Pipeline: r.Pipeline, Class: r.Class, Args: r.Args}
	}
	return Equal(getProgram(r), getProgram(other))
}

// difference is a field that two releases disagree on. before and after have the same type.
type difference struct {
	field         string
	before, after any
}

type (
	differences []difference
	// tagSet is a sorted list of tags.
	tagSet []string
	// settingValue is an entry of a config or env map.
	settingValue struct {
		key   string
		text  Text
		isSet bool
	}
)

// findDifferences defines the identity of a release. It ignores Runtime.Home, HomeFiles, ArtifactSubdirectory and Encrypted,
// which only describe where or how the same content is stored, and Scale.
func findDifferences(a, b Release) (d differences) {
	d.compareProgram("jar", a.Jar, b.Jar)
	for i := range max(len(a.SQLPrelude), len(b.SQLPrelude)) {
		d.compareProgram("sql", getArtifact(a.SQLPrelude, i), getArtifact(b.SQLPrelude, i))
	}
	d.compareProgram("sql", a.SQL, b.SQL)
	d.compareProgram("python", a.getPythonScript(), b.getPythonScript())
	d.compareValue("interpreter", a.getPythonInterpreter(), b.getPythonInterpreter())
	d.compareProgram("pipeline", a.Pipeline, b.Pipeline)
	d.compareValue("batch", a.Batch != nil, b.Batch != nil)
	d.compareValue("--arg", a.FormatArguments(), b.FormatArguments())
	d.compareValue("class", a.Class, b.Class)
	d.addUnless(slices.EqualFunc(a.Args, b.Args, isSameArg), "args", a.Args, b.Args)
	d.compareClassPath("lib", a.Libs, b.Libs)
	d.compareArtifacts("file", a.Files, b.Files)
	d.compareValue("${"+DirVariable+"}", a.Dir, b.Dir)
	d.compareValue("display-name", a.DisplayName, b.DisplayName)
	d.compareValue("parallelism", a.Parallelism, b.Parallelism)
	d.compareValue("checkpoint-interval", a.CheckpointInterval, b.CheckpointInterval)
	d.compareSettings("", a.Job, b.Job)

	d.compareValue("cluster", a.Cluster.Name, b.Cluster.Name)
	d.compareValue("cluster type", a.Cluster.Type, b.Cluster.Type)
	d.compareValue("cluster mode", a.Cluster.Mode, b.Cluster.Mode)
	d.compareValue("cluster url", a.Cluster.URL, b.Cluster.URL)
	d.compareValue("cluster application", a.Cluster.Application, b.Cluster.Application)
	d.compareValue("cluster queue", a.Cluster.Queue, b.Cluster.Queue)
	d.compareValue("cluster node-label", a.Cluster.NodeLabel, b.Cluster.NodeLabel)
	tagsA, tagsB := slices.Sorted(slices.Values(a.Cluster.Tags)), slices.Sorted(slices.Values(b.Cluster.Tags))
	d.addUnless(slices.Equal(tagsA, tagsB), "cluster tags", tagSet(tagsA), tagSet(tagsB))
	d.compareSettings("cluster ", a.ClusterSettings, b.ClusterSettings)
	d.compareClassPath("cluster lib", a.ClusterLibs, b.ClusterLibs)
	d.compareArtifacts("shipped file", a.listShippedArtifacts(), b.listShippedArtifacts())
	d.compareValue("Flink", a.Runtime.Version, b.Runtime.Version)

	// A variable that only one release has is referenced by a text that differs, or else replaces a script's default.
	hasSameTexts := len(d) == 0
	for _, name := range getSortedKeys(a.Variables, b.Variables) {
		before, wasUsed := a.Variables[name]
		if after, isUsed := b.Variables[name]; wasUsed && isUsed || hasSameTexts {
			d.compareValue("${"+name+"}", before, after)
		}
	}
	return d
}

func (d *differences) addUnless(isEqual bool, field string, before, after any) {
	if !isEqual {
		*d = append(*d, difference{field, before, after})
	}
}

func (d *differences) compareValue[T comparable](field string, before, after T) {
	if before != after {
		*d = append(*d, difference{field, before, after})
	}
}

// compareProgram ignores the file name, which nothing reads.
func (d *differences) compareProgram(field string, before, after *Artifact) {
	hasBoth := before != nil && after != nil
	d.addUnless(before == after || hasBoth && before.hasSameContent(*after), field, before, after)
}

// getArtifact returns nil if index is past the end of list.
func getArtifact(list []Artifact, index int) *Artifact {
	if index >= len(list) {
		return nil
	}
	return &list[index]
}

// compareArtifacts matches artifacts by name, in any order.
func (d *differences) compareArtifacts(field string, before, after []Artifact) {
	a, b := indexByName(before), indexByName(after)
	for _, name := range getSortedKeys(a, b) {
		d.addUnless(a[name].hasSameContent(b[name]), field+" "+name, a[name], b[name])
	}
}

func (d *differences) compareClassPath(field string, before, after []Artifact) {
	d.compareArtifacts(field, before, after)
	a, b := getCommonNames(before, after), getCommonNames(after, before)
	d.addUnless(slices.Equal(a, b), "order of "+field+"s", a, b)
}

func (d *differences) compareSettings(prefix string, before, after Settings) {
	d.compareTexts(prefix+"config", before.Config, after.Config)
	d.compareTexts(prefix+"env", before.Env, after.Env)
	d.compareArtifacts(prefix+"log settings", before.LogFiles, after.LogFiles)
}

func (d *differences) compareTexts(field string, before, after map[string]Text) {
	for _, key := range getSortedKeys(before, after) {
		a, wasSet := before[key]
		b, isSet := after[key]
		d.compareValue(field+" "+key, settingValue{key, a, wasSet}, settingValue{key, b, isSet})
	}
}

// isSameArg compares a shipped file by name. Its content is compared as part of Files.
func isSameArg(a, b Arg) bool {
	if a.File == nil || b.File == nil {
		return a == b
	}
	return a.Text == b.Text && a.File.Name == b.File.Name
}

func indexByName(artifacts []Artifact) map[string]Artifact {
	byName := make(map[string]Artifact, len(artifacts))
	for _, artifact := range artifacts {
		byName[artifact.Name] = artifact
	}
	return byName
}

// getCommonNames returns the names in artifacts that others has too, in the order of artifacts.
func getCommonNames(artifacts, others []Artifact) (names []string) {
	byName := indexByName(others)
	for _, artifact := range artifacts {
		if _, isCommon := byName[artifact.Name]; isCommon {
			names = append(names, artifact.Name)
		}
	}
	return names
}

func getSortedKeys[V any](a, b map[string]V) []string {
	if len(a)+len(b) == 0 {
		return nil
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
