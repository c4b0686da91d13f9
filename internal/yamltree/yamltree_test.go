package yamltree

import (
	"fmt"
	"strings"
	"testing"
)

func TestNestedAliasesAreRejectedBeforeExpansion(t *testing.T) {
	text := "x-0: &a0 [a, a, a, a, a, a, a, a, a]\n"
	for i := 1; i < 30; i++ {
		text += fmt.Sprintf("x-%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	if _, err := Parse([]byte(text)); err == nil || !strings.HasPrefix(err.Error(), "line 7: the file expands here") {
		t.Errorf("actual %v", err)
	}
}
