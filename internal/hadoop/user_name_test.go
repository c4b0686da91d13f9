package hadoop

import "testing"

func TestMapPrincipalToUser(t *testing.T) {
	const rules = `RULE:[2:$1/$2@$0](etl/.*@HOME)s/.*/flink/
		DEFAULT
		RULE:[1:$1@$0](.*@HOME)s/.*/unreached/
		RULE:[1:$1@$0]((?!a).*@AD)s/.*/unsupported/
		RULE:[1:$1@$0](.*@\QAD\E)s/@.*///L
		RULE:[1:$1](a\.b\.c)s/\./_/g
		RULE:[1:$1](x\.y\.z)s/(.)\./$1q/
		RULE:[2:$2]`
	for principal, expected := range (texts{
		"etl/host@HOME": "flink", "Ann@HOME": "Ann", "Svc-Flink@AD": "svc-flink", "a.b.c@OTHER": "a_b_c", "x.y.z@OTHER": "xqy.z",
		"first/second@OTHER": "second", "unmatched@OTHER": "unmatched", "": "",
	}) {
		if actual := mapPrincipalToUser(rules, principal, "HOME"); actual != expected {
			t.Errorf("%s maps to %q, expected %q", principal, actual, expected)
		}
	}
}
