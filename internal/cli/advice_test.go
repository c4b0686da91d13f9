package cli

import (
	"strings"
	"testing"
)

func TestKnownFlinkErrorsGetANextStep(t *testing.T) {
	for failure, key := range map[string]string{
		"java.util.zip.ZipException: zip END header not found":                                  "jar:",
		"ProgramInvocationException: No manifest found in jar file '/b.jar'.":                   "class:",
		"run 1 failed to start: java.lang.ClassNotFoundException: com.example.Missing\nat Main": "libs:",
	} {
		if advice, kept := strings.CutPrefix(appendAdvice(failure), failure+"\n"); !kept || !strings.Contains(advice, key) {
			t.Errorf("%s: actual %q, expected advice about %s", failure, advice, key)
		}
	}
	if actual := appendAdvice("disk full"); actual != "disk full" {
		t.Errorf("actual %q", actual)
	}
}
