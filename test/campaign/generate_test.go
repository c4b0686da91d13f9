package campaign

import (
	"reflect"
	"slices"
	"testing"
)

func TestGenerateRoundsIsDeterministicAndCoversEveryFaultKind(t *testing.T) {
	kinds := []FaultKind{"a", "b", "c", KillRollback, KillServe, KillUp}
	system := System{
		Jobs: jobs, Injectors: map[FaultKind]Injector{"a": nil, "b": nil, "c": nil}, DreyKills: kinds[3:], FrequentKinds: kinds[:1], MinRoundSize: 3,
	}
	listFirstFaults := func(seed uint64) (faults []fault) {
		for r := range system.generateRounds(seed) {
			if faults = append(faults, r.Faults...); len(faults) >= len(kinds) {
				break
			}
		}
		return faults[:len(kinds)]
	}
	for seed := range uint64(100) {
		faults := listFirstFaults(seed)
		if !reflect.DeepEqual(faults, listFirstFaults(seed)) || reflect.DeepEqual(faults, listFirstFaults(seed+1)) {
			t.Fatalf("the faults of seed %d are not reproducible, or equal those of the next seed", seed)
		}
		var generatedKinds []FaultKind
		for _, f := range faults {
			generatedKinds = append(generatedKinds, f.Kind)
		}
		if slices.Sort(generatedKinds); !slices.Equal(generatedKinds, kinds) {
			t.Fatalf("seed %d generates %q, expected each fault kind once", seed, generatedKinds)
		}
	}
}
