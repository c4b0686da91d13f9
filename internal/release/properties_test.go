package release

import (
	"maps"
	"testing"
)

func TestPropertiesIgnoreEncodingAndLineEndings(t *testing.T) {
	expected := map[string]string{"data": "hdfs:///café", "pattern": "${x}"}
	for _, text := range []string{
		"data=hdfs:///café\npattern=${x}",
		"\ufeff# note\r\n\r\ndata = hdfs:///caf\\u00e9\r\npattern: ${x}\r\n",
	} {
		if actual, err := ParseProperties([]byte(text)); err != nil || !maps.Equal(actual, expected) {
			t.Errorf("%q gives %v, %v", text, actual, err)
		}
	}
	if actual, err := ParseProperties([]byte("data=caf\xe9")); err == nil {
		t.Errorf("Latin-1 was read as %v", actual)
	}
}
