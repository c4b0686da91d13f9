package spec

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"

	"drey/internal/flink"
	"drey/internal/yamltree"
)

// decoder is a field that decodes its own node. Any other field is a struct of keys.
type decoder interface {
	decodeNode(key, value *yaml.Node) error
}

// keySet lists the keys of a struct.
type keySet struct {
	names  []string
	fields map[string][]int
}

var keySets sync.Map // by reflect.Type

func getKeySet(keys reflect.Type) keySet {
	if known, ok := keySets.Load(keys); ok {
		return known.(keySet)
	}
	found := keySet{fields: map[string][]int{}}
	for _, field := range reflect.VisibleFields(keys) {
		if name := field.Tag.Get("key"); name != "" {
			found.names, found.fields[name] = append(found.names, name), field.Index
		}
	}
	keySets.Store(keys, found)
	return found
}

// decodeKeys decodes mapping into the struct target, overriding its current values. It ignores keys that start with x-.
func decodeKeys(owner string, mapping *yaml.Node, target any) error {
	keys := reflect.ValueOf(target).Elem()
	validKeys := getKeySet(keys.Type())
	if mapping.Kind != yaml.MappingNode && !yamltree.IsNull(mapping) {
		return yamltree.Errorf(mapping, "%s takes keys such as %s, each followed by a colon and a space",
			owner, strings.Join(validKeys.names[:2], " and "))
	}
	for key, value := range yamltree.Pairs(mapping) {
		index, known := validKeys.fields[key.Value]
		if !known {
			if isExtensionKey(key.Value) {
				continue
			}
			return yamltree.Errorf(key, "unknown key %q in %s; %s", key.Value, owner, getKeyHint(key.Value, validKeys))
		}
		var err error
		switch field := keys.FieldByIndex(index).Addr().Interface().(type) {
		case decoder:
			err = field.decodeNode(key, value)
		default:
			err = decodeKeys(key.Value, value, field)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isExtensionKey(key string) bool { return strings.HasPrefix(key, "x-") }

func getKeyHint(key string, valid keySet) string {
	if _, hasConfig := valid.fields["config"]; hasConfig && strings.Contains(key, ".") {
		return "a Flink setting goes under config"
	}
	return getNameHint(key, valid.names)
}

// scalar is the source text of a YAML scalar, with its variables not expanded.
type scalar struct {
	raw string
	// key and line locate it in the file.
	key  string
	line int
}

func (s scalar) isSet() bool { return s.line != 0 }

func (s *scalar) decodeNode(key, value *yaml.Node) error {
	if value.Kind != yaml.ScalarNode {
		return yamltree.Errorf(key, "%s takes one value, not a list or a map; quote a value that starts with [ or {", key.Value)
	}
	if value.Value == "" {
		return yamltree.Errorf(key, "%s has no value; give one, or remove the key", key.Value)
	}
	*s = scalar{raw: value.Value, key: key.Value, line: key.Line}
	return nil
}

// scalarList is a list of scalars.
type scalarList []scalar

func (l *scalarList) decodeNode(key, value *yaml.Node) error {
	if yamltree.IsNull(value) {
		return nil
	}
	if value.Kind != yaml.SequenceNode {
		return yamltree.Errorf(key, "%s takes a list; write %s: [first, second]", key.Value, key.Value)
	}
	*l = make(scalarList, len(value.Content))
	for i, item := range value.Content {
		if item.Kind != yaml.ScalarNode {
			return yamltree.Errorf(item, `an item of %s is a list or a map; quote one that contains ": " or brackets`, key.Value)
		}
		if isOmitted(item) {
			return yamltree.Errorf(item, `an item of %s is missing; remove the dash, or write "" for an empty one`, key.Value)
		}
		(*l)[i] = scalar{raw: item.Value, key: key.Value, line: item.Line}
	}
	return nil
}

// pathList is one scalar, or a list of at least one.
type pathList struct{ items scalarList }

// getFirst returns the zero scalar if the key is not set.
func (l pathList) getFirst() scalar { return cmp.Or(l.items...) }

func (l *pathList) decodeNode(key, value *yaml.Node) error {
	if value.Kind != yaml.SequenceNode {
		l.items = make(scalarList, 1)
		return l.items[0].decodeNode(key, value)
	}
	if len(value.Content) == 0 {
		return yamltree.Errorf(key, "%s is an empty list; name a file, or remove the key", key.Value)
	}
	return l.items.decodeNode(key, value)
}

func isOmitted(node *yaml.Node) bool { return yamltree.IsNull(node) && node.Value == "" }

// settingLayers holds maps of settings. Each overrides the previous one: a job's override those of defaults.
type settingLayers [][]flink.Setting

func (l *settingLayers) decodeNode(key, value *yaml.Node) error {
	if yamltree.IsNull(value) {
		return nil
	}
	if value.Kind != yaml.MappingNode {
		return yamltree.Errorf(key, "%s takes a map; write %s: {name: value}", key.Value, key.Value)
	}
	settings, err := flink.FlattenSettings(value)
	for _, setting := range settings {
		if setting.IsNull && setting.Value == "" {
			return &yamltree.Error{Line: setting.Line, Message: fmt.Sprintf(
				`%q has no value; write one after a colon and a space, in quotes if it starts with #`, setting.Key)}
		}
	}
	*l = append(slices.Clip(*l), settings)
	return err
}

// namedEntries is a map from user-defined names to structs of keys, which decodeNamedEntries decodes.
type namedEntries struct{ mapping yaml.Node }

func (n *namedEntries) decodeNode(key, value *yaml.Node) error {
	if value.Kind != yaml.MappingNode && !yamltree.IsNull(value) {
		return yamltree.Errorf(key, "%s takes a map: each name is followed by a colon, with its keys indented below it", key.Value)
	}
	n.mapping = *value
	return nil
}
