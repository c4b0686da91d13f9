package flink

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"drey/internal/yamltree"
)

const maxKeyLength = 1024

// Setting is one key of a nested configuration.
type Setting struct {
	Key, Value string
	Line       int
	// IsNull: the value is left out, or is YAML's null.
	IsNull bool
	// Tag is the YAML tag of the value.
	Tag string
}

// FlattenSettings joins nested keys with dots and formats each list as one value.
func FlattenSettings(mapping *yaml.Node) ([]Setting, error) {
	if mapping.Kind != yaml.MappingNode {
		return nil, yamltree.Errorf(mapping, "expected Flink settings, as in key: value (with a space after the colon)")
	}
	return appendSettings(nil, "", mapping, map[string]int{})
}

func appendSettings(settings []Setting, prefix string, mapping *yaml.Node, lineByKey map[string]int) (_ []Setting, err error) {
	for key, value := range yamltree.Pairs(mapping) {
		name := prefix + key.Value
		switch first, repeated := lineByKey[name]; {
		case len(name) > maxKeyLength:
			return settings, yamltree.Errorf(key, "this setting's full name is over the limit of %d bytes", maxKeyLength)
		case value.Kind == yaml.MappingNode:
			if settings, err = appendSettings(settings, name+".", value, lineByKey); err != nil {
				return settings, err
			}
		case repeated:
			return settings, yamltree.Errorf(key, "%q is given twice, here and on line %d; keep one", name, yamltree.GetLineInFile(first))
		default:
			lineByKey[name] = key.Line
			settings = append(settings, Setting{Key: name, Value: formatFlatValue(value), Line: key.Line, IsNull: yamltree.IsNull(value), Tag: value.Tag})
		}
	}
	return settings, nil
}

func formatFlatValue(node *yaml.Node) string {
	if node.Kind == yaml.ScalarNode {
		return node.Value
	}
	items := make([]string, len(node.Content))
	for i, item := range node.Content {
		if item.Kind != yaml.ScalarNode {
			// The Flink versions that support nested lists accept YAML as a value.
			var flow strings.Builder
			writeFlow(&flow, node)
			return flow.String()
		}
		items[i] = item.Value
	}
	return FormatList(items...)
}

func writeFlow(flow *strings.Builder, node *yaml.Node) {
	if node.Kind == yaml.ScalarNode {
		flow.WriteString(strconv.Quote(node.Value))
		return
	}
	brackets, separators := "[]", [2]string{", ", ", "}
	if node.Kind == yaml.MappingNode {
		brackets, separators = "{}", [2]string{", ", ": "}
	}
	flow.WriteByte(brackets[0])
	for i, child := range node.Content {
		if i > 0 {
			flow.WriteString(separators[i%2])
		}
		writeFlow(flow, child)
	}
	flow.WriteByte(brackets[1])
}
