package release_test

import (
	"errors"
	"maps"
	"testing"

	"filippo.io/age"
	"pgregory.net/rapid"

	"drey/internal/release"
)

func TestAnyValuesDecryptToThemselvesAndOnlyWithTheKey(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key, _ := age.GenerateHybridIdentity()
		otherKey, _ := age.GenerateHybridIdentity()
		values, r := release.Values{}, release.Release{Variables: map[string]release.Fingerprint{}}
		for name, value := range rapid.MapOfN(rapid.StringMatching(`V[a-z]`), rapid.SliceOf(rapid.Byte()), 1, 5).Draw(t, "values") {
			values[name], r.Variables[name] = string(value), release.Fingerprint{}
		}
		r, err := r.WithFingerprints(values.Lookup)
		if err == nil {
			r.Encrypted, err = values.Encrypt(key.Recipient())
		}
		if err != nil {
			t.Fatal(err)
		}
		load := func(key *age.HybridIdentity) (release.Values, error) {
			return release.Keyring{Env: release.Values{release.KeyVariable: key.String()}.Lookup}.LoadValues(r)
		}
		if actual, err := load(key); err != nil || !maps.Equal(actual, values) {
			t.Fatalf("actual %q (%v), expected %q", actual, err, values)
		}
		actual, err := load(otherKey)
		if missing, ok := errors.AsType[*release.MissingValuesError](err); !ok || len(missing.Unset) != len(values) || len(actual) > 0 {
			t.Fatalf("another key gives %q (%v)", actual, err)
		}
	})
}
