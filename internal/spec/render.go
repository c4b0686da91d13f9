package spec

import (
	"strings"

	"go.yaml.in/yaml/v4"

	"drey/internal/release"
)

// yamlMapping is a map of a job file that is being written. An empty value is omitted.
type yamlMapping []yamlEntry

type yamlEntry struct {
	key string
	// value is a string, a []string or a yamlMapping.
	value any
}

func (m yamlMapping) toNode() *yaml.Node {
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for _, entry := range m {
		node := &yaml.Node{}
		switch value := entry.value.(type) {
		case string:
			node = newScalarNode(string(release.Literal(value)))
		case []string:
			node = &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
			for _, item := range value {
				node.Content = append(node.Content, newScalarNode(string(release.Literal(item))))
			}
		case yamlMapping:
			node = value.toNode()
		}
		if node.Value != "" || len(node.Content) > 0 {
			mapping.Content = append(mapping.Content, newScalarNode(entry.key), node)
		}
	}
	return mapping
}

// newScalarNode has no tag, so that a number is written unquoted: drey reads every scalar as text.
func newScalarNode(value string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: value}
	if value == "" || value == "<<" || strings.ContainsAny(value, "\n\r") {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}
