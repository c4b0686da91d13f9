package spec

import (
	"cmp"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"

	"drey/internal/lazyregexp"
	"drey/internal/yamltree"
)

// A name becomes part of a path, a URL and a YARN tag.
var namePattern = lazyregexp.New(`^[A-Za-z0-9][\w.-]*$`)

const maxNameLength = 64

// CheckJobName returns an error unless name is valid for a job.
func CheckJobName(name string) error { return checkName("job", name, name) }

// checkName validates name. The error quotes raw, its unexpanded form.
func checkName(kind, name, raw string) error {
	if len(name) <= maxNameLength && namePattern().MatchString(name) {
		return nil
	}
	return fmt.Errorf("%q is not a valid %s name; use up to %d characters from a-z, A-Z, 0-9, '.', '-' and '_', starting with a letter or digit", raw, kind, maxNameLength)
}

// decodeNamedEntries checks the names in a map, and reads each entry.
func decodeNamedEntries(kind string, mapping *yaml.Node, read func(name scalar, keys *yaml.Node) error) error {
	nameByLowercase := make(map[string]scalar, len(mapping.Content)/2)
	for key, value := range yamltree.Pairs(mapping) {
		name := scalar{raw: key.Value, key: kind, line: key.Line}
		if err := checkName(kind, name.raw, name.raw); err != nil {
			return name.errorf("%w", err)
		}
		folded := strings.ToLower(name.raw)
		if other, ok := nameByLowercase[folded]; ok {
			return name.errorf("%q and %q on line %d differ only by case, so they could share a directory; rename one",
				name.raw, other.raw, yamltree.GetLineInFile(other.line))
		}
		nameByLowercase[folded] = name
		if err := read(name, value); err != nil {
			return err
		}
	}
	return nil
}

// sanitizeName converts words to a valid name, or returns fallback if they have no valid character.
func sanitizeName(words, fallback string) string {
	isInvalid := func(r rune) bool { return !namePattern().MatchString("a" + string(r)) }
	name := strings.TrimLeft(strings.Join(strings.FieldsFunc(words, isInvalid), "-"), "._-")
	return cmp.Or(name[:min(len(name), maxNameLength)], fallback)
}
