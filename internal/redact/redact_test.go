package redact_test

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"drey/internal/redact"
)

func newSet(valuesByName map[string]string) *redact.Set {
	var set redact.Set
	for name, value := range valuesByName {
		set.Add(redact.ListEncodings(value, "${"+name+"}"), "/state/prod")
	}
	return &set
}

func TestTextReplacesEveryEncodingLongestFirstAndOnlyOnce(t *testing.T) {
	set := newSet(map[string]string{
		"SHORT": "abc", "PART": "hush", "WHOLE": "hush-hush", "QUOTE": `it's "a b"`, "STAGE": "prod", "NAME": "PART",
		"KEY": "-----BEGIN-----\nc2VjcmV0IGtleQ\n}\n",
	})
	for text, expected := range map[string]string{
		"abc hush-hush hush":                          "abc ${WHOLE} ${PART}",
		`'it''s "a b"' it's \"a b\" it%27s+%22a+b%22`: "'${QUOTE}' ${QUOTE} ${QUOTE}",
		"c2VjcmV0IGtleQ }":                            "${KEY} }",
		"/state/prod/orders is in prod":               "/state/prod/orders is in ${STAGE}",
	} {
		if actual := set.Text(text); actual != expected || set.Text(actual) != expected {
			t.Errorf("%q becomes %q and then %q, expected %q", text, actual, set.Text(actual), expected)
		}
	}
}

type embedded struct{ Note string }

type report struct {
	embedded
	Job      string            `json:"job"`
	Location string            `json:"-"`
	Hidden   string            `json:"-"`
	State    []embedded        `json:"state"`
	Release  *embedded         `json:"release"`
	Next     *embedded         `json:"next"`
	ByJob    map[string]string `json:"byJob"`
	Extra    map[string]any    `json:"extra"`
	Time     time.Time         `json:"time"`
}

func newReport(text, identifier string) report {
	return report{
		Note: text, Job: identifier, Location: identifier, Hidden: text, State: []embedded{{text}}, Release: &embedded{identifier},
		Next: &embedded{text}, ByJob: map[string]string{"job": text, identifier: text}, Time: time.Unix(1, 0),
		Extra: map[string]any{"path": identifier, "snapshots": []string{identifier}, "cause": []any{text}, "empty": nil},
	}
}

func TestValueRedactsEveryStringButIdentifiersAndLeavesItsArgumentIntact(t *testing.T) {
	original := newReport("orders", "orders")
	actual := newSet(map[string]string{"TOPIC": "orders"}).Value(original)
	if expected := newReport("${TOPIC}", "orders"); !reflect.DeepEqual(actual, expected) {
		t.Errorf("actual %+v, expected %+v", actual, expected)
	}
	if !reflect.DeepEqual(original, newReport("orders", "orders")) {
		t.Errorf("the argument has changed to %+v", original)
	}
}

func TestValueCannotCorruptJSONAndEscapingCannotConcealASecret(t *testing.T) {
	set := newSet(map[string]string{"ESCAPED": "<a\u2028\x01>", "SYNTAX": `":12`, "KEY": "cause", "NUMBER": "1234", "LITERAL": "true"})
	actual, err := json.Marshal(set.Value(map[string]any{"cause": "with <a\u2028\x01>", "size": 1234, "ok": true, "list": []string{}}))
	if expected := `{"cause":"with ${ESCAPED}","list":[],"ok":true,"size":1234}`; err != nil || string(actual) != expected {
		t.Errorf("actual %s (%v), expected %s", actual, err, expected)
	}
}

func TestReplaceAttrRedactsTheMessageAndEveryKindOfAttribute(t *testing.T) {
	var output strings.Builder
	set := newSet(map[string]string{"TOPIC": "orders", "LEVEL": "INFO"})
	slog.New(slog.NewJSONHandler(&output, &slog.HandlerOptions{ReplaceAttr: set.ReplaceAttr})).With("job", "orders").Info("no orders",
		"error", errors.New("orders"), "address", &url.URL{Path: "orders"}, "row", embedded{"orders"}, "count", 3,
		"delay", time.Microsecond, slog.Group("group", "cause", "orders"), "empty", nil)
	const expected = `"level":"INFO","msg":"no ${TOPIC}","job":"orders","error":"${TOPIC}","address":"${TOPIC}",` +
		`"row":{"Note":"${TOPIC}"},"count":3,"delay":1000,"group":{"cause":"${TOPIC}"},"empty":null}`
	if !strings.Contains(output.String(), expected) {
		t.Errorf("actual %s, expected %s", &output, expected)
	}
}
