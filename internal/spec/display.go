package spec

import (
	"bytes"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"drey/internal/lazyregexp"
	"drey/internal/release"
	"drey/internal/yamltree"
)

// secretValueKeys are the keys below which a variable may hold a secret.
var secretValueKeys = []string{"args", "class", "display-name", "config", "env", "alerts", "auth"}

const secretNamePattern = `(?:password|secret|token|api[-_]?key)[\w.-]*`

// embeddedSecretPattern matches the password in a URL's authority, and the value of NAME=VALUE or --NAME VALUE inside a
// longer text, such as a URL's query or JVM options. Its groups are a prefix and a secret for each, and the URL's @.
var embeddedSecretPattern = lazyregexp.New(`(?i)(://[^/:@\s]*:)([^/\s]+)(@)|` +
	`(` + secretNamePattern + `=|--[\w.-]*` + secretNamePattern + ` +)("[^"]*"|'[^']*'|[^&;\s]+)`)

// Display returns the merged job file without its secrets, as YAML and as maps and lists of strings. A variable is
// replaced by its value only where that is not a secret.
func (f *File) Display(env release.Env) (text string, values map[string]any, err error) {
	merged, err := mergeNodes(nil, nil, f.root)
	if err != nil {
		return "", nil, f.wrapError(err)
	}
	display := displayBuilder{scope{dir: f.Dir, env: env}}
	root := display.buildNode(nil, merged, false)
	var encoded bytes.Buffer
	encoder := yaml.NewEncoder(&encoded)
	encoder.SetIndent(2)
	if err := encoder.Encode(root); err != nil {
		return "", nil, err
	}
	values, _ = toStrings(root).(map[string]any)
	return encoded.String(), values, encoder.Close()
}

type displayBuilder struct{ scope }

func (d *displayBuilder) buildNode(path nodePath, node *yaml.Node, mayBeSecret bool) *yaml.Node {
	key := path.getKey()
	mayBeSecret = mayBeSecret || slices.Contains(secretValueKeys, key)
	shown := &yaml.Node{Kind: node.Kind}
	switch {
	case isOmitted(node):
		shown.Tag = node.Tag
	case node.Kind == yaml.MappingNode:
		for name, value := range yamltree.Pairs(node) {
			shown.Content = append(shown.Content, newScalarNode(name.Value), d.buildNode(append(slices.Clip(path), name.Value), value, mayBeSecret))
		}
	case node.Kind == yaml.SequenceNode:
		previous := ""
		for _, item := range node.Content {
			text := d.formatValue(item.Value, mayBeSecret)
			shown.Content, previous = append(shown.Content, newScalarNode(redactItem(key, previous, text))), item.Value
		}
	case mayBeSecret && release.IsSecretKey(key):
		shown = newScalarNode(redactLiteral(d.formatValue(node.Value, true)))
	default:
		shown = newScalarNode(d.formatValue(node.Value, mayBeSecret))
	}
	return shown
}

// formatValue returns raw as it is if a variable is not set, since a command such as stop may not need it.
func (d *displayBuilder) formatValue(raw string, mayBeSecret bool) string {
	if mayBeSecret {
		if bound, _, err := release.Text(raw).Bind(d.env, d.dir); err == nil {
			raw = string(bound)
		}
	} else if value, err := release.Text(raw).Expand(d.lookupVariable); err == nil {
		raw = string(release.Literal(value))
		if strings.HasPrefix(strings.ToLower(raw), "http") && strings.Contains(raw, "://") {
			raw = urlSecrets().ReplaceAllStringFunc(raw, redactURLPart)
		}
	}

	return embeddedSecretPattern().ReplaceAllStringFunc(raw, func(match string) string {
		groups := embeddedSecretPattern().FindStringSubmatch(match)
		return groups[1] + groups[4] + redactLiteral(groups[2]+groups[5]) + groups[3]
	})
}

// redactURLPart takes a match of urlSecrets. A user name may be a token, and any query parameter a signature.
func redactURLPart(part string) string {
	if strings.HasPrefix(part, "?") {
		return "?" + release.RedactedValue
	}
	return "://" + release.RedactedValue + "@"
}

// redactItem redacts an alert's address, and the value of an argument in the forms NAME=VALUE and --NAME VALUE.
func redactItem(key, previous, text string) string {
	name, value, hasValue := strings.Cut(text, "=")
	followsSecretFlag := strings.HasPrefix(previous, "-") && !strings.Contains(previous, "=") && release.IsSecretKey(previous)
	switch {
	case key == "alerts" || key == "args" && followsSecretFlag:
		return redactLiteral(text)
	case key == "args" && hasValue && release.IsSecretKey(name):
		return name + "=" + redactLiteral(value)
	}
	return text
}

// redactLiteral keeps only a text that is exactly one variable.
func redactLiteral(text string) string {
	if name, isReference := strings.CutPrefix(text, "${"); isReference && strings.HasSuffix(name, "}") && release.IsVariableName(name[:len(name)-1]) {
		return text
	}
	return release.RedactedValue
}

// toStrings converts node to maps, lists and strings.
func toStrings(node *yaml.Node) any {
	switch {
	case isOmitted(node):
		return nil
	case node.Kind == yaml.MappingNode:
		entries := map[string]any{}
		for key, value := range yamltree.Pairs(node) {
			entries[key.Value] = toStrings(value)
		}
		return entries
	case node.Kind == yaml.SequenceNode:
		items := []any{}
		for _, item := range node.Content {
			items = append(items, item.Value)
		}
		return items
	}
	return node.Value
}
