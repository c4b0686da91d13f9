package concurrent

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

var errOdd = errors.New("odd number")

func TestWaitUntilReturnsOnSuccessErrorOrTimeout(t *testing.T) {
	for _, testCase := range []struct {
		doneAtCall, expectedCalls int
		err, expectedErr          error
	}{
		{doneAtCall: 3, expectedCalls: 3},
		{doneAtCall: 3, err: errOdd, expectedCalls: 1, expectedErr: errOdd},
		{doneAtCall: 99, expectedCalls: 5, expectedErr: context.DeadlineExceeded},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 4500*time.Millisecond)
			defer cancel()
			calls := 0
			err := WaitUntil(ctx, time.Second, func() (bool, error) {
				calls++
				return calls == testCase.doneAtCall, testCase.err
			})
			if calls != testCase.expectedCalls || !errors.Is(err, testCase.expectedErr) {
				t.Errorf("%d calls and error %v, expected %+v", calls, err, testCase)
			}
		})
	}
}

func TestMapStopsAtAnErrorAndMapAllContinues(t *testing.T) {
	halve := func(number int) (int, error) {
		if number%2 == 1 {
			return 0, errOdd
		}
		return number / 2, nil
	}
	numbers := []int{2, 3, 8}
	if results, err := Map(t.Context(), 1, numbers, halve); !slices.Equal(results, []int{1, 0, 0}) || !errors.Is(err, errOdd) {
		t.Errorf("Map returned %v, %v", results, err)
	}
	if results, err := MapAll(1, numbers, halve); !slices.Equal(results, []int{1, 0, 4}) || !errors.Is(err, errOdd) {
		t.Errorf("MapAll returned %v, %v", results, err)
	}
}

func TestForEachReportsAContextThatEndsDuringTheLastCall(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := ForEach(ctx, 1, []int{1}, func(int) error { cancel(); return nil })
	if !errors.Is(err, context.Canceled) {
		t.Errorf("ForEach = %v, expected context.Canceled", err)
	}
}
