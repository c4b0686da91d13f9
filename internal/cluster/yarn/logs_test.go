package yarn

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"drey/internal/cluster"
	"drey/internal/hadoop"
	"drey/internal/storage/file"
)

func TestHasNoLogMatchesEachHadoopVersionsReply(t *testing.T) {
	for message, expected := range map[string]bool{
		"org.apache.hadoop.yarn.webapp.NotFoundException: java.lang.Exception: not started": true,
		"HTTP 404 Not Found":           true,
		"java.io.IOException: no disk": false,
	} {
		if actual := isLogNotFound(&hadoop.RemoteError{Exception: "WebApplicationException", Message: message}); actual != expected {
			t.Errorf("hasNoLog(%q) is %t", message, actual)
		}
	}
}

// encodeTFile returns an archive whose only file is a JobManager's log with the content "text".
func encodeTFile(isCompressed bool) []byte {
	const key, value = "container_1_0001_01_000001", "\x00\x0ejobmanager.log\x00\x014text"
	archive := bytes.NewBufferString("0123456789abcdef")
	for _, block := range []string{"\x09\x00\x07VERSION\x04\x00\x00\x00\x01", fmt.Sprintf("%c\x00%c%s%c%s", len(key)+2, len(key), key, len(value), value)} {
		if !isCompressed {
			archive.WriteString(block)
			continue
		}
		compressor := zlib.NewWriter(archive)
		fmt.Fprint(compressor, block)
		compressor.Close()
	}
	return append(archive.Bytes(), 0, 1)
}

func TestAggregatedLogsAreReadOrExplained(t *testing.T) {
	const id = "application_1_0001"
	for _, testCase := range []struct {
		formats, dir, expected string
		archive                []byte
	}{
		{"TFile", "bucket-logs-tfile/0001", "jobmanager.log: text", encodeTFile(false)},
		{"TFile", "logs-tfile", "jobmanager.log: text", encodeTFile(true)},
		{"TFile", "logs", "jobmanager.log: text", encodeTFile(false)},
		{"IFile, TFile", "bucket-logs-tfile/0001", "jobmanager.log: text", encodeTFile(true)},
		{"IFile, TFile", "bucket-indexed/0001", "run `yarn logs -applicationId " + id, bytes.Repeat([]byte("other"), 20)},
	} {
		fake, root := newFakeYARN(t), t.TempDir()
		fake.apps[id] = &application{ID: id, User: "owner", State: "KILLED", Diagnostics: "killed"}
		fake.faults["GET /ws/v1/node/containers"] = newResponseHandler(http.StatusTemporaryRedirect, "", "Location", "/logserver")
		site := fmt.Sprintf(`<configuration><property name="yarn.resourcemanager.webapp.address" value="%s"/>
			<property name="yarn.nodemanager.remote-app-log-dir" value="file://%s"/><property name="%s" value="%s"/>
			<property name="yarn.log-aggregation.IFile.remote-app-log-dir-suffix" value="indexed"/></configuration>`,
			fake.Listener.Addr(), root, logFormatsKey, testCase.formats)
		requireNoError(t, os.WriteFile(filepath.Join(root, "yarn-site.xml"), []byte(site), 0o600))
		conf, err := hadoop.Load(func(name string) (string, bool) { return root, name == "HADOOP_CONF_DIR" || name == "YARN_CONF_DIR" })
		requireNoError(t, err)
		provider := New("Test", conf, file.New(root), root, func(string) {})
		requireNoError(t, provider.store.Create(t.Context(), filepath.Join(root, "owner", testCase.dir, id, "node_1"), bytes.NewReader(testCase.archive)))

		_, err = provider.listNodeLogs(t.Context(), *fake.apps[id])
		requireNoError(t, err)
		logs, err := provider.ListLogs(t.Context(), cluster.Instance{ID: id})
		requireNoError(t, err)
		var actual strings.Builder
		for _, log := range logs {
			content, err := log.Open(t.Context(), 0)
			requireNoError(t, err)
			actual.WriteString(log.Name + ": ")
			_, err = io.Copy(&actual, content)
			requireNoError(t, err)
		}
		if !strings.Contains(actual.String(), testCase.expected) || len(logs) != 2 {
			t.Errorf("%s: got %q, expected %q and the diagnostics", testCase.dir, actual.String(), testCase.expected)
		}
	}
}

func TestUnreachableNodeIsNamedBesideTheOtherLogs(t *testing.T) {
	fake := newFakeYARN(t)
	instance := fake.startApplication()
	fake.updateLocked(func() {
		fake.faults["GET /ws/v1/cluster/apps/"+instance.ID+"/appattempts/"] = newResponseHandler(http.StatusOK,
			fmt.Sprintf(`{"container":[{"containerId":"container_1_0001_01_000002","nodeHttpAddress":%q}]}`, fake.URL))
		fake.faults["GET /ws/v1/node/containers/container_1_0001_01_000001"] = newResponseHandler(http.StatusServiceUnavailable, "")
		fake.faults["GET /ws/v1/node/containers/container_1_0001_01_000002"] = newResponseHandler(http.StatusOK,
			`{"containerLogsInfo":{"logAggregationType":"LOCAL","containerLogInfo":{"fileName":"taskmanager.log","fileSize":"1"}}}`)
	})
	logs, err := fake.newProvider().ListLogs(t.Context(), instance)
	if err != nil || len(logs) != 2 || logs[0].Name != "taskmanager-1.log" {
		t.Fatalf("got %+v, %v, expected the TaskManager's log and the errors", logs, err)
	}
	content, err := logs[1].Open(t.Context(), 0)
	requireNoError(t, err)
	if text, _ := io.ReadAll(content); !strings.Contains(string(text), "cannot reach the NodeManager at "+fake.Listener.Addr().String()) {
		t.Errorf("%s is %q", logs[1].Name, text)
	}
}
