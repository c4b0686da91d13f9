package snapshot

import (
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/twmb/murmur3"

	"drey/internal/lazyregexp"
)

// OperatorID returns the id that Flink gives to the operator with this uid.
func OperatorID(uid string) string {
	h1, h2 := murmur3.StringSum128(uid)
	return hex.EncodeToString(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, h1), h2))
}

func getOperatorIDs(operators []Operator) []string {
	ids := make([]string, len(operators))
	for i, operator := range operators {
		ids[i] = operator.ID
	}
	return ids
}

// plannerUID matches what the SQL planner derives from a node's number and type, such as 5_calc.
var plannerUID = lazyregexp.New(`^(Sink Committer: |Sink )?\d+_[a-z]`)

// hasGeneratedIDs reports whether the job sets no uids, so that its operator ids depend only on its topology.
func hasGeneratedIDs(operators []Operator) bool {
	if slices.ContainsFunc(operators, func(o Operator) bool { return o.Name != "" || o.UID != "" }) {
		return !slices.ContainsFunc(operators, func(o Operator) bool { return o.UID != "" && !plannerUID().MatchString(o.UID) })
	}
	// Flink before 2.0 does not record uids, but the id of a first source without one is known: it is the hash of a
	// four-byte zero, repeated for each operator chained to it.
	const maxChainedOperators = 8
	generatedIDs := set[string]{OperatorID("1_source"): true}
	for chained := range maxChainedOperators + 1 {
		generatedIDs.add(OperatorID(strings.Repeat("\x00", 4*(1+chained))))
	}
	return slices.ContainsFunc(getOperatorIDs(operators), generatedIDs.has)
}
