package flink

import (
	"strings"
	"testing"
)

func TestFindFatalError(t *testing.T) {
	const (
		info      = "2026-01-01 12:00:00,000 INFO  org.apache.kafka.clients.Metadata [] - Cluster ID: x\n"
		fatal     = "2026-01-01 12:00:01,000 ERROR org.apache.flink.runtime.taskexecutor.TaskManagerRunner [] - Fatal error\n"
		metaspace = "java.lang.OutOfMemoryError: Metaspace\n"
		restart   = "2026-01-01 12:00:02,000 INFO  org.apache.flink.runtime.taskexecutor.TaskManagerRunner [] -  Starting TaskManager (Version: 2.2.1)\n"
	)
	for name, testCase := range map[string]struct{ log, output, expected string }{
		"a fatal entry":                  {info + fatal + metaspace + info, "+I[1]\n", "Fatal error\n" + metaspace},
		"a flood after the error":        {metaspace + strings.Repeat(info, 2000), "+I[1]\n", metaspace},
		"a consequence is logged last":   {metaspace + fatal + "NoClassDefFoundError: A\n", "", metaspace + "Fatal error\nNoClassDefFoundError: A"},
		"the error is on standard error": {info, metaspace + "SLF4J: no binding\n", metaspace},
		"main throws":                    {info, "Exception in thread \"main\" java.lang.NoClassDefFoundError: A\n", "Exception in thread \"main\" java.lang.NoClassDefFoundError: A"},
		"a signal":                       {metaspace + "2026 INFO - RECEIVED SIGNAL 15: SIGTERM. Shutting down\n", "", "RECEIVED SIGNAL 15: SIGTERM"},
		"kill -9":                        {info, "+I[1]\n", ""},
		"an earlier process failed":      {fatal + metaspace + restart + info, "", ""},
	} {
		if actual := FindFatalError(testCase.log, testCase.output); actual != strings.TrimSpace(testCase.expected) {
			t.Errorf("%s: got %q, expected %q", name, actual, testCase.expected)
		}
	}
}
