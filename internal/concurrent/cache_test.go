package concurrent

import (
	"errors"
	"slices"
	"testing"
)

func TestCacheComputesOnceForEachKey(t *testing.T) {
	var cache Cache[int, int]
	var computedKeys []int
	for _, key := range []int{2, 3, 2, 4, 3} {
		expectedErr := []error{nil, errOdd}[key%2]
		actual, err := cache.GetOrCompute(key, func() (int, error) {
			computedKeys = append(computedKeys, key)
			return 10 * key, expectedErr
		})
		if actual != 10*key || !errors.Is(err, expectedErr) {
			t.Errorf("key %d: actual %d, %v; expected %d, %v", key, actual, err, 10*key, expectedErr)
		}
	}
	if expected := []int{2, 3, 4}; !slices.Equal(computedKeys, expected) {
		t.Errorf("computed keys: actual %v, expected %v", computedKeys, expected)
	}
}
