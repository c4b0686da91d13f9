package hdfs_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"drey/internal/storage"
)

func newFakeStore(t *testing.T, handler http.HandlerFunc) (store storage.Store, root string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	root = "webhdfs://" + server.Listener.Addr().String() + "/state"
	env := map[string]string{"HADOOP_CONF_DIR": t.TempDir(), "HADOOP_USER_NAME": "owner"}
	return openStore(t, func(name string) (string, bool) { value, ok := env[name]; return value, ok }, root), root
}

func TestFaultsAreNeitherAbsenceNorSuccess(t *testing.T) {
	for _, fault := range []struct {
		status         int
		body, expected string
	}{
		{404, "<html>Not found</html>", "drey needs WebHDFS"},
		{200, "<html>Welcome</html>", "did not respond like a NameNode"},
		{200, "{}", "did not respond like a NameNode"},
		{401, "", "Kerberos"},
		{503, "", "cannot reach"},
		{403, `{"RemoteException":{"exception":"StandbyException","message":"standby"}}`, "it is a standby"},
	} {
		store, root := newFakeStore(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, fault.body, fault.status) })
		_, listErr := store.List(t.Context(), root)
		_, statErr := store.Stat(t.Context(), root)
		_, openErr := storage.ReadFile(t.Context(), store, root)
		for _, err := range []error{listErr, statErr, openErr, createFile(t, store, root), store.RemoveAll(t.Context(), root)} {
			if err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), fault.expected) {
				t.Errorf("%d %s: actual %v, expected an error with %q", fault.status, fault.body, err, fault.expected)
			}
		}
	}
}

func TestAFailedDownloadIsNotATruncatedFile(t *testing.T) {
	store, root := newFakeStore(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/datanode" {
			http.Redirect(w, r, "/datanode", http.StatusTemporaryRedirect)
			return
		}
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, "a part")
	})
	if _, err := storage.ReadFile(t.Context(), store, root); !errors.Is(err, storage.ErrUnreachable) || errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("actual %v, expected storage.ErrUnreachable", err)
	}
}

func TestRenameSucceedsIfItsResponseIsLost(t *testing.T) {
	store, root := newFakeStore(t, func(w http.ResponseWriter, r *http.Request) {
		switch operation := r.URL.Query().Get("op"); {
		case r.URL.Path == "/datanode":
			w.WriteHeader(http.StatusCreated)
		case operation == "CREATE":
			http.Redirect(w, r, "/datanode", http.StatusTemporaryRedirect)
		case operation == "RENAME":
			panic(http.ErrAbortHandler)
		case storage.IsTempName(storage.Base(r.URL.Path)):
			http.Error(w, `{"RemoteException":{"exception":"FileNotFoundException","message":"moved"}}`, http.StatusNotFound)
		default:
			fmt.Fprint(w, `{"FileStatus":{"type":"DIRECTORY","permission":"700"}}`)
		}
	})
	requireNoError(t, createFile(t, store, root+"/record"))
}
