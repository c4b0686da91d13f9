// Package yamltree parses handwritten YAML into a tree that preserves line numbers and the source text of scalars.
package yamltree

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"drey/internal/lazyregexp"
)

// The limits on the size of a file after alias expansion.
const (
	maxNodes = 1_000_000
	maxBytes = 64 << 20
)

// Error is an error in a file. Line is 0 if it is unknown.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Message
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Message)
}

// Errorf returns an *Error at the line of node.
func Errorf(node *yaml.Node, format string, args ...any) error {
	return &Error{Line: node.Line, Message: fmt.Sprintf(format, args...)}
}

// Parse returns a file's only document, or an empty mapping. The tree has no aliases, merge keys or duplicate keys. Its
// nodes may be shared, so they must not be modified. It rejects a local tag that is not in allowedTags.
func Parse(content []byte, allowedTags ...string) (*yaml.Node, error) {
	if err := CheckSpaces(content); err != nil {
		return nil, err
	}
	root := &yaml.Node{Kind: yaml.MappingNode, Line: 1}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for found := false; ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			_, err := aliasExpander{map[*yaml.Node]expandedSize{}, allowedTags}.expandAliases(&root)
			return root, err
		case err != nil:
			return nil, newSyntaxError(err, content)
		case IsNull(document.Content[0]):
		case found:
			return nil, Errorf(&document, "a second YAML document starts here; remove the --- line")
		default:
			root, found = document.Content[0], true
		}
	}
}

var misplacedSpace = lazyregexp.New(`(?m)^[ -]*(?:[\w.$-]+: *)?\x{a0}`)

// CheckSpaces rejects a no-break space in an indentation or after a key. Text copied from a web page can contain them,
// and they invisibly change the structure.
func CheckSpaces(content []byte) error {
	if !bytes.Contains(content, []byte("\u00a0")) {
		return nil
	}
	if location := misplacedSpace().FindIndex(content); location != nil {
		return &Error{Line: getLineNumber(content, location[0]), Message: "this line has a no-break space (U+00A0); type a plain space there"}
	}
	return nil
}

func getLineNumber(content []byte, offset int) int {
	return 1 + bytes.Count(content[:min(offset, len(content))], []byte("\n"))
}

// IsNull reports whether a value is omitted or null.
func IsNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// HasLocalTag reports whether a value starts with a tag such as !name.
func HasLocalTag(node *yaml.Node) bool {
	return node.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(node.Tag, "!!")
}

// Pairs iterates over a mapping's keys and values.
func Pairs(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for pair := range slices.Chunk(mapping.Content, 2) {
			if !yield(pair[0], pair[1]) {
				return
			}
		}
	}
}

func newSyntaxError(err error, content []byte) error {
	loadErr, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return err
	}
	mentions := func(words string) bool { return strings.Contains(loadErr.Message+" "+loadErr.ContextMsg, words) }
	line, advice := loadErr.Mark.Line, "check the indentation and the quotes"
	switch {
	case loadErr.Stage == yaml.ReaderStage:
		line, advice = getLineNumber(content, loadErr.Mark.Index), "save the file as UTF-8 text"
	case mentions("escape"), mentions("hex"):
		advice = "put a value that contains a backslash in single quotes"
	case mentions("quoted scalar"):
		line, advice = loadErr.ContextMark.Line, "close the quote that opens here"
	case mentions("simple key"):
		line, advice = loadErr.ContextMark.Line, "follow the key with a colon and a space"
	case mentions("flow sequence"), mentions("flow mapping"):
		advice = fmt.Sprintf(`close the bracket from line %d; inside brackets, a variable needs quotes: "${NAME}"`,
			loadErr.ContextMark.Line)
	case mentions("cannot start any token"), mentions("tab character"):
		advice = "indent with spaces, not tabs, and quote a value that starts with @, % or `"
	case mentions("anchor"), mentions("alias"):
		advice = "define the anchor first, or quote a value that starts with * or &"
	case mentions("mapping values"):
		advice = `check the indentation, and quote a value that contains ": "`
	}
	return &Error{Line: line, Message: "not valid YAML: " + loadErr.Message + "; " + advice}
}

// expandedSize is the size of a node after alias expansion.
type expandedSize struct{ nodes, bytes int }

type aliasExpander struct {
	// anchorSizes holds the size of each anchored node that has been expanded.
	anchorSizes map[*yaml.Node]expandedSize
	allowedTags []string
}

// expandAliases replaces the aliases in the subtree at location by their targets. It visits each node of the file once.
func (a aliasExpander) expandAliases(location **yaml.Node) (expandedSize, error) {
	node := *location
	if node.Kind == yaml.AliasNode {
		total, isExpanded := a.anchorSizes[node.Alias]
		if !isExpanded {
			return total, Errorf(node, "*%s refers to a value that contains it", node.Value)
		}
		*location = node.Alias
		return total, nil
	}
	if HasLocalTag(node) && !slices.Contains(a.allowedTags, node.Tag) {
		return expandedSize{}, Errorf(node, "a value that starts with ! needs quotes")
	}
	total := expandedSize{nodes: 1, bytes: len(node.Value)}
	for i, original := range node.Content {
		child, err := a.expandAliases(&node.Content[i])
		if err != nil {
			return total, err
		}
		if node.Kind == yaml.MappingNode && i%2 == 1 && node.Content[i].Kind == yaml.MappingNode {
			// A key is part of the full name of every setting below it.
			child.bytes += len(node.Content[i-1].Value) * (child.nodes / 2)
		}
		total = expandedSize{total.nodes + child.nodes, total.bytes + child.bytes}
		if total.nodes > maxNodes || total.bytes > maxBytes {
			return total, Errorf(original, "the file expands here to more than a million keys and values, or 64 MB; use fewer aliases, or split it")
		}
	}
	if node.Anchor != "" {
		a.anchorSizes[node] = total
	}
	if node.Kind == yaml.MappingNode {
		return total, applyMergeKey(node)
	}
	return total, nil
}

// applyMergeKey checks a mapping's keys and replaces << by the entries that it brings in.
func applyMergeKey(mapping *yaml.Node) error {
	lines := make(map[string]int, len(mapping.Content)/2)
	for key := range Pairs(mapping) {
		if key.Kind != yaml.ScalarNode {
			return Errorf(key, "a key must be plain text; quote a value that starts with { or [")
		}
		if first, isDuplicate := lines[key.Value]; isDuplicate {
			return Errorf(key, "%q is given twice, here and on line %d; keep one", key.Value, first)
		}
		lines[key.Value] = key.Line
	}
	index := slices.IndexFunc(mapping.Content, func(node *yaml.Node) bool { return node.Tag == "!!merge" })
	if index < 0 || index%2 == 1 {
		return nil
	}
	mergeKey, sources := mapping.Content[index], []*yaml.Node{mapping.Content[index+1]}
	if sources[0].Kind == yaml.SequenceNode {
		sources = sources[0].Content
	}
	var merged []*yaml.Node
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return Errorf(mergeKey, "<< takes a map or a list of maps, as in <<: *name")
		}
		for key, value := range Pairs(source) {
			if _, isPresent := lines[key.Value]; !isPresent {
				lines[key.Value] = key.Line
				merged = append(merged, key, value)
			}
		}
	}
	mapping.Content = slices.Replace(mapping.Content, index, index+2, merged...)
	return nil
}
