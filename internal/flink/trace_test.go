package flink

import (
	"strings"
	"testing"
)

func TestRootCause(t *testing.T) {
	for name, testCase := range map[string]struct{ trace, expected string }{
		"deepest cause and the user's frame": {
			"org.apache.flink.A: outer\n\tat org.apache.flink.X.run(X.java:1)\nCaused by: java.io.IOException: disk full\n" +
				"\tat java.base/java.io.File.write(File.java:2)\n\tat com.shop.Orders.main(Orders.java:42)\n\t... 3 more\n",
			"java.io.IOException: disk full\nat com.shop.Orders.main(Orders.java:42)",
		},
		"suppressed causes do not count": {
			"java.lang.IllegalArgumentException: line 7\r\n\tat drey.Sql.main(Sql.java:1)\r\n\tSuppressed: x\r\n\tCaused by: y\r\n\t\tat com.shop.Z.z(Z.java:1)",
			"java.lang.IllegalArgumentException: line 7",
		},
		"frames that are left out": {"A: outer\nCaused by: B: inner\n\t... 22 more\n", "B: inner"},
		"long messages are cut":    {"a\nb\nc\nd\ne\nf", "a\nb\nc\nd"},
		"long lines are cut":       {"x" + strings.Repeat("é", 1000), "x" + strings.Repeat("é", 199) + "..."},
	} {
		if actual := FormatRootCause(testCase.trace); actual != testCase.expected {
			t.Errorf("%s: got %q, expected %q", name, actual, testCase.expected)
		}
	}
}

func TestJobIDsAreUniqueAndMatchOnlyTheirPrefix(t *testing.T) {
	prefix := DeriveJobIDPrefix("shop", "orders")
	// Running copies carry this prefix, so it must never change.
	if expected := JobIDPrefix("2d7d312c08a4a1c8"); prefix != expected {
		t.Errorf("the prefix is %s, expected %s", prefix, expected)
	}
	first, second := prefix.NewID(), prefix.NewID()
	if len(first) != 32 || first == second || !prefix.Matches(first) {
		t.Errorf("ids %s and %s", first, second)
	}
	for _, other := range []JobIDPrefix{DeriveJobIDPrefix("shop", "orders-v2"), DeriveJobIDPrefix("shopo", "rders"), DeriveJobIDPrefix("shop2", "orders")} {
		if other.Matches(first) {
			t.Errorf("prefix %s matches %s", other, first)
		}
	}
}
