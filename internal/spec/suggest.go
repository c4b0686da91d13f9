package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// SuggestName returns a hint with the valid name that has the smallest edit distance to name, or "" if none is close.
func SuggestName(name string, valid []string) string {
	const maxInputLength = 200 // Computing a distance takes quadratic time.
	if len(name) > maxInputLength {
		return ""
	}
	name = strings.ToLower(name)
	hint, limit := "", min(max(2, len(name)/3), len(name)-1)
	for _, candidate := range valid {
		if len(name) > len(candidate)+limit || len(candidate) > len(name)+limit {
			continue
		}
		if distance := levenshtein.ComputeDistance(name, strings.ToLower(candidate)); distance <= limit {
			hint, limit = fmt.Sprintf("did you mean %q?", candidate), distance-1
		}
	}
	return hint
}

// getNameHint is SuggestName, with a list of the valid names as the fallback.
func getNameHint(name string, valid []string) string {
	const maxListed = 20
	listed := valid
	if len(valid) == 0 {
		return "none is defined"
	} else if len(valid) > maxListed {
		listed = slices.Concat(valid[:maxListed], []string{"..."})
	}
	return cmp.Or(SuggestName(name, valid), "use one of "+strings.Join(listed, ", "))
}
