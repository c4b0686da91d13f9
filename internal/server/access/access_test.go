package access_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"drey/internal/server/access"
)

func TestConcurrentStartsAgreeOnTokensThatOnlyTheOwnerCanRead(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "tokens", "shop")
	var loaders sync.WaitGroup
	all := make([]access.Tokens, 8)
	for i := range all {
		loaders.Go(func() {
			var err error
			if all[i], err = access.LoadTokens(t.Context(), dir); err != nil {
				t.Error(err)
			}
		})
	}
	loaders.Wait()
	for _, tokens := range all {
		if tokens != all[0] || tokens.Full == tokens.ReadOnly {
			t.Fatalf("the tokens are %v, expected one pair of different tokens", all)
		}
	}
	for _, path := range []string{dir, filepath.Join(dir, "full"), filepath.Join(dir, "read-only")} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s: %v, %v", path, info.Mode(), err)
		}
	}
}

func TestAnUnsafeTokenFileIsRejected(t *testing.T) {
	const good = "abcdefghijklmnopqrstuvwxyz"
	for _, testCase := range []struct {
		content       string
		mode          os.FileMode
		expectedError string
	}{{good + "\r\n", 0o600, ""}, {good, 0o644, "other users"}, {"", 0o600, "no token"}, {"short", 0o600, "no token"}, {"\ufeff" + good, 0o600, "no token"}} {
		path := filepath.Join(t.TempDir(), "full")
		if err := os.WriteFile(path, []byte(testCase.content), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := os.Chmod(path, testCase.mode); err != nil {
			t.Fatal(err)
		}
		tokens, err := access.LoadTokens(t.Context(), filepath.Dir(path))
		isExpected := tokens.Full == good
		if testCase.expectedError != "" {
			isExpected = err != nil && strings.Contains(err.Error(), testCase.expectedError)
		}
		if !isExpected {
			t.Errorf("%+v: the result is %v, %v", testCase, tokens, err)
		}
	}
}

func TestHostAndOrigin(t *testing.T) {
	names := access.AllowedHosts{"", "drey.example", "*.team.example"}
	for _, testCase := range []struct {
		host, origin string
		allowed      bool
	}{
		{"127.0.0.1:8470", "", true}, {"[::1]:8470", "http://[::1]:8470", true}, {"localhost:8470", "http://localhost:8470", true},
		{"DREY.example", "https://drey.example", true}, {"drey.team.example", "", true}, {"team.example", "", false}, {"a.b.team.example", "", false},
		{"other.example:8470", "", false}, {"other.example", "http://other.example", false}, {"localhost.other.example", "", false}, {"", "", false},
		{"localhost:8470", "http://localhost:8081", false}, {"localhost:8470", "null", false}, {"drey.example", "https://other.example", false},
	} {
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.Host = testCase.host
		r.Header.Set("Origin", testCase.origin)
		if err := names.CheckRequest(r); (err == nil) != testCase.allowed {
			t.Errorf("%+v: the error is %v", testCase, err)
		}
	}
}
