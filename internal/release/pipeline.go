package release

import (
	"cmp"
	"context"
	"fmt"

	"go.yaml.in/yaml/v4"

	"drey/internal/yamltree"
)

// pipelineProgram is the definition of a Flink CDC pipeline.
type pipelineProgram struct{ Release }

func (pipelineProgram) getKind() ProgramKind { return KindPipeline }

func (p pipelineProgram) listFiles() []Artifact { return []Artifact{*p.Pipeline} }

func (p pipelineProgram) expand(ctx context.Context, source artifactSource, values *expander, expanded *Expanded) error {
	content, err := p.Pipeline.readContent(ctx, source.store, source.directory)
	if err != nil {
		return err
	}
	root, err := yamltree.Parse(content)
	if err != nil {
		return fmt.Errorf("%s: %w", p.Pipeline.Name, err)
	}
	deployed := &expander{env: func(name string) (string, bool) {
		if p.isDeployed(name) {
			return values.getValue(name), true
		} else if name == DirVariable {
			return p.Dir, true
		}
		return "", false
	}}
	content, err = yaml.Marshal(expandNode(root, deployed))
	expanded.Args = []ExpandedArg{{Text: string(content)}}
	return cmp.Or(err, deployed.getError())
}

// expandNode returns a copy of node without comments. It expands each value after parsing, so that a variable cannot alter the structure.
func expandNode(node *yaml.Node, values *expander) *yaml.Node {
	expanded := &yaml.Node{Kind: node.Kind, Style: node.Style &^ yaml.FlowStyle, Tag: node.Tag, Value: values.expandText(Text(node.Value))}
	if expanded.Value != node.Value {
		expanded.Style = yaml.DoubleQuotedStyle
	}
	for i, child := range node.Content {
		if isKey := node.Kind == yaml.MappingNode && i%2 == 0; isKey {
			expanded.Content = append(expanded.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: child.Value})
		} else {
			expanded.Content = append(expanded.Content, expandNode(child, values))
		}
	}
	return expanded
}
