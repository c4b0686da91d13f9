// Package lazyregexp compiles package-level regular expressions at first use. A command uses few of them, and
// compiling all would take a quarter of its start-up time.
package lazyregexp

import (
	"regexp"
	"sync"
)

// New returns a function that compiles pattern once. That function panics if pattern is invalid.
func New(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
