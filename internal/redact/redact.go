// Package redact replaces secrets with placeholders. Each output applies a Set once, to values and before it encodes,
// truncates or wraps them, so that escaping cannot conceal a secret and a replacement cannot corrupt a format.
package redact

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

const (
	// A shorter value occurs by chance, and replacing it would corrupt every message.
	minSecretLength = 4
	// MinLineLength is the length from which one line of a multi-line value is a secret by itself, unlike "true" or "}".
	MinLineLength = 8
)

// Secret is a value and the placeholder that replaces it.
type Secret struct{ Value, Placeholder string }

// ListEncodings returns the forms in which value appears in text: as it is, in a SQL string, a quoted string or a URL,
// and line by line in a log.
func ListEncodings(value, placeholder string) []Secret {
	if utf8.RuneCountInString(value) < minSecretLength {
		return nil
	}
	quoted := strconv.Quote(value)
	secrets := []Secret{
		{value, placeholder}, {strings.ReplaceAll(value, "'", "''"), placeholder},
		{quoted[1 : len(quoted)-1], placeholder}, {url.QueryEscape(value), placeholder},
	}
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); len(line) >= MinLineLength {
			secrets = append(secrets, Secret{line, placeholder})
		}
	}
	return secrets
}

// SortSecrets removes duplicates and puts longer values first, since one value may contain another.
func SortSecrets(secrets []Secret) []Secret {
	slices.SortFunc(secrets, func(a, b Secret) int {
		return cmp.Or(len(b.Value)-len(a.Value), cmp.Compare(a.Value, b.Value), cmp.Compare(a.Placeholder, b.Placeholder))
	})
	return slices.Compact(secrets)
}

// Set accumulates the secrets that a process knows. Its zero value is empty, and it is safe for concurrent use.
type Set struct {
	mutex sync.Mutex
	// replacements has the secrets, and each preserved text with itself as the placeholder.
	replacements map[Secret]bool
	hasSecrets   bool
	replacer     *strings.Replacer
}

// Add adds secrets to the set. Where a text of preserved occurs it is left intact, so that a path below a directory
// stays usable when a value such as "prod" is part of that directory.
func (s *Set) Add(secrets []Secret, preserved ...string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.replacements == nil {
		s.replacements = map[Secret]bool{}
	}
	previousCount := len(s.replacements)
	for _, secret := range secrets {
		s.replacements[secret], s.hasSecrets = true, true
		s.replacements[Secret{secret.Placeholder, secret.Placeholder}] = true // This makes redaction idempotent.
	}
	for _, text := range preserved {
		s.replacements[Secret{text, text}] = true
	}
	if len(s.replacements) > previousCount {
		s.replacer = nil
	}
}

// Text returns text with every secret replaced.
func (s *Set) Text(text string) string {
	if replacer := s.getReplacer(); replacer != nil {
		return replacer.Replace(text)
	}
	return text
}

// getReplacer returns nil if the set is nil or has no secrets.
func (s *Set) getReplacer() *strings.Replacer {
	if s == nil {
		return nil
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.replacer == nil && s.hasSecrets {
		var pairs []string
		for _, secret := range SortSecrets(slices.Collect(maps.Keys(s.replacements))) {
			pairs = append(pairs, secret.Value, secret.Placeholder)
		}
		s.replacer = strings.NewReplacer(pairs...)
	}
	return s.replacer
}
