package spec

import (
	"cmp"
	"slices"

	"go.yaml.in/yaml/v4"

	"drey/internal/flink"
	"drey/internal/yamltree"
)

// The tags of Docker Compose that control how a value merges with that of an earlier file.
const (
	resetTag    = "!reset"
	overrideTag = "!override"
)

// appendedLists are the keys whose items are added to those of an earlier file. Any other list is replaced.
var appendedLists = []string{"libs", "files", "plugins", "modules", "tags", "alerts"}

// programKeys each replace the others.
var programKeys = []string{"jar", "sql", "python", "pipeline"}

// nodePath lists the keys from the root of a job file to a node.
type nodePath []string

// getKey returns the drey key that the node is the value of, or "" for an entry with a user-defined name.
func (p nodePath) getKey() string {
	if len(p) == 0 || len(p) == 2 && (p[0] == "jobs" || p[0] == "clusters") {
		return ""
	}
	return p[len(p)-1]
}

func (p nodePath) isSettings() bool { return p.getKey() == "config" || p.getKey() == "env" }

// mergeNodes returns override applied to base, which may be nil. It modifies neither, and its result has no tags and no
// x- keys.
func mergeNodes(path nodePath, base, override *yaml.Node) (*yaml.Node, error) {
	merged := *override
	if override.Tag == overrideTag {
		base, merged.Tag, merged.Style = nil, "", merged.Style&^yaml.TaggedStyle
	}
	if yamltree.IsNull(override) && base != nil && base.Kind != yaml.ScalarNode {
		return base, nil
	}
	var inherited []*yaml.Node
	if base != nil && base.Kind == override.Kind {
		inherited = base.Content
	}
	var err error
	switch {
	case override.Kind == yaml.MappingNode && path.isSettings():
		merged.Content, err = mergeSettingNodes(inherited, override)
	case override.Kind == yaml.MappingNode:
		merged.Content, err = mergeEntries(path, inherited, override)
	case override.Kind == yaml.SequenceNode && slices.Contains(appendedLists, path.getKey()):
		merged.Content, err = appendNewItems(inherited, override.Content), rejectNestedTags(override)
	default:
		err = rejectNestedTags(override)
	}
	return &merged, err
}

func appendNewItems(inherited, items []*yaml.Node) []*yaml.Node {
	isInherited := map[string]bool{}
	for _, item := range inherited {
		isInherited[item.Value] = true
	}
	return slices.Concat(inherited, slices.DeleteFunc(slices.Clone(items), func(item *yaml.Node) bool { return isInherited[item.Value] }))
}

// rejectNestedTags rejects every tag in a list or a map of settings, except the !reset of one setting.
func rejectNestedTags(parent *yaml.Node) error {
	for _, child := range parent.Content {
		isSettingReset := parent.Kind == yaml.MappingNode && child.Kind == yaml.ScalarNode && child.Tag == resetTag
		if yamltree.HasLocalTag(child) && !isSettingReset {
			return yamltree.Errorf(child, "%s has no meaning here; put it after a key such as args or config, or quote the value", child.Tag)
		}
		if err := rejectNestedTags(child); err != nil {
			return err
		}
	}
	return nil
}

func mergeEntries(path nodePath, inherited []*yaml.Node, override *yaml.Node) ([]*yaml.Node, error) {
	entries := newEntryList(inherited)
	for key, value := range yamltree.Pairs(override) {
		if value.Tag == resetTag && !entries.hasEntry(key.Value) {
			return nil, newUnmatchedResetError(key.Line, key.Value)
		}
	}
	for key, value := range yamltree.Pairs(override) {
		if slices.Contains(programKeys, append(slices.Clip(path), key.Value).getKey()) && value.Tag != resetTag {
			for _, other := range programKeys {
				if other != key.Value {
					entries.deleteEntry(other)
				}
			}
		}
	}
	for key, value := range yamltree.Pairs(override) {
		childPath := append(slices.Clip(path), key.Value)
		if value.Tag == resetTag || isExtensionKey(childPath.getKey()) {
			entries.deleteEntry(key.Value)
			continue
		}
		merged, err := mergeNodes(childPath, entries.getValue(key.Value), value)
		if err != nil {
			return nil, err
		}
		entries.setEntry(key, merged)
	}
	return entries.toContent(), nil
}

// mergeSettingNodes flattens override, since a file may nest a setting that another writes with dots or under an old name.
func mergeSettingNodes(inherited []*yaml.Node, override *yaml.Node) ([]*yaml.Node, error) {
	settings, err := flink.FlattenSettings(override)
	entries := newEntryList(inherited)
	for _, setting := range settings {
		if setting.Tag == resetTag && !slices.ContainsFunc(flink.LookupKey(setting.Key).Names(), entries.hasEntry) {
			return nil, newUnmatchedResetError(setting.Line, setting.Key)
		}
	}
	for _, setting := range settings {
		for _, name := range flink.LookupKey(setting.Key).Names() {
			entries.deleteEntry(name)
		}
	}
	for _, setting := range settings {
		if setting.Tag != resetTag {
			key, value := newScalarNode(setting.Key), newScalarNode(setting.Value)
			key.Line, value.Line = setting.Line, setting.Line
			if setting.IsNull {
				value.Tag = "!!null"
			}
			entries.setEntry(key, value)
		}
	}
	return entries.toContent(), cmp.Or(rejectNestedTags(override), err)
}

func newUnmatchedResetError(line int, key string) error {
	return newLineError(line, "%s removes nothing, since no earlier file has %q at this level; use the name that drey config prints, "+
		"or reset it under defaults if it is set there", resetTag, key)
}

// entryList is the content of a mapping, with an index by key.
type entryList struct {
	content    []*yaml.Node
	indexByKey map[string]int
}

func newEntryList(content []*yaml.Node) *entryList {
	entries := &entryList{indexByKey: map[string]int{}}
	for pair := range slices.Chunk(content, 2) {
		entries.setEntry(pair[0], pair[1])
	}
	return entries
}

func (l *entryList) getValue(key string) *yaml.Node {
	if index, isPresent := l.indexByKey[key]; isPresent {
		return l.content[index+1]
	}
	return nil
}

func (l *entryList) hasEntry(key string) bool { return l.getValue(key) != nil }

func (l *entryList) setEntry(key, value *yaml.Node) {
	if index, isPresent := l.indexByKey[key.Value]; isPresent {
		l.content[index], l.content[index+1] = key, value
		return
	}
	l.indexByKey[key.Value], l.content = len(l.content), append(l.content, key, value)
}

func (l *entryList) deleteEntry(key string) {
	if index, isPresent := l.indexByKey[key]; isPresent {
		l.content[index], l.content[index+1] = nil, nil
		delete(l.indexByKey, key)
	}
}

func (l *entryList) toContent() []*yaml.Node {
	return slices.DeleteFunc(l.content, func(node *yaml.Node) bool { return node == nil })
}
