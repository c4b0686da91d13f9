package compat

import (
	"reflect"
	"testing"

	"drey/internal/flink/runner"
	"drey/internal/snapshot"
)

func TestCheckTopicsFindsEachTopicThatIsNoLongerNamed(t *testing.T) {
	type subscription = runner.KafkaSubscription
	offsets := []snapshot.KafkaOffset{{Topic: "orders"}, {Topic: "orders-eu"}, {Topic: "orders-eu", Partition: 1}}
	rejection := []findingSummary{{"", `"orders-eu"`}}
	one, both := &subscription{Topics: []string{"orders"}}, &subscription{Topics: []string{"orders", "orders-eu", "new"}}
	for name, testCase := range map[string]struct {
		current, previous *subscription
		hasBaseline       bool
		expected          []findingSummary
	}{
		"added":                              {both, one, true, nil},
		"removed":                            {one, nil, true, rejection},
		"matched by the pattern":             {&subscription{Pattern: "orders.*"}, nil, true, nil},
		"pattern matches only a prefix":      {&subscription{Pattern: "x|orders"}, nil, true, rejection},
		"pattern with Java's syntax":         {&subscription{Pattern: "(?!x).*"}, nil, true, nil},
		"discarded by FlinkKafkaConsumer":    {&subscription{Topics: one.Topics, DiscardsOthers: true}, nil, true, []findingSummary{{"orders-eu", `"orders-eu"`}}},
		"unchanged release":                  {one, nil, false, nil},
		"unchanged release with other topic": {one, both, false, rejection},
		"no Kafka source":                    {nil, both, true, nil},
	} {
		if actual := summarizeFindings(checkTopics(testCase.current, testCase.previous, offsets, testCase.hasBaseline)); !reflect.DeepEqual(actual, testCase.expected) {
			t.Errorf("%s: got %q, expected %q", name, actual, testCase.expected)
		}
	}
}
