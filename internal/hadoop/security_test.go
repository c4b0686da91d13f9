package hadoop

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"drey/internal/access"
	"drey/internal/access/accesstest"
	"drey/internal/kerberos"
	"drey/test/kdctest"
)

// startSecuredNameNode returns a stand-in that asks for Kerberos unless a request has a token, and a client with real tickets.
func startSecuredNameNode(t *testing.T, handler http.HandlerFunc) *Service {
	if testing.Short() {
		t.Skip("needs a KDC")
	}
	kdc, err := kdctest.Start(t.Context(), 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = kdc.Stop() })
	keytab := filepath.Join(t.TempDir(), "keys")
	if err := errors.Join(kdc.AddPrincipal(t.Context(), "owner", time.Hour, keytab), kdc.AddPrincipal(t.Context(), "HTTP/127.0.0.1", time.Hour, keytab)); err != nil {
		t.Fatal(err)
	}
	service := startService(t, "NameNode", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" && r.FormValue(tokenParameter) == "" {
			w.Header().Set("WWW-Authenticate", "Negotiate")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler(w, r)
	})
	service.conf.client.login = kerberos.New(kerberos.Settings{Principal: "owner", Keytab: keytab},
		func(name string) (string, bool) { return kdc.Config, name == "KRB5_CONFIG" })
	return service
}

var openRequest = Request{Path: "/file", Query: url.Values{"op": {"OPEN"}}}

func TestTransfersShareOneTokenUntilItIsRejectedAndSendNoTicket(t *testing.T) {
	dataNode := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header["Authorization"]) }))
	defer dataNode.Close()
	var issued, valid, unshared atomic.Int32
	service := startSecuredNameNode(t, func(w http.ResponseWriter, r *http.Request) {
		switch token := r.FormValue(tokenParameter); {
		case r.FormValue("op") == "GETDELEGATIONTOKEN":
			valid.Store(issued.Add(1))
			fmt.Fprintf(w, `{"Token":{"urlString":"%d"}}`, valid.Load())
		case token != "" && token != fmt.Sprint(valid.Load()):
			http.Error(w, `{"RemoteException":{"exception":"InvalidToken","message":"expired"}}`, http.StatusForbidden)
		default:
			if token == "" {
				unshared.Add(1)
			}
			http.Redirect(w, r, dataNode.URL, http.StatusTemporaryRedirect)
		}
	})
	for i := range 20 {
		if i == 10 {
			valid.Store(0)
		}
		response, err := service.Transfer(t.Context(), openRequest, nil)
		if err != nil {
			t.Fatal(err)
		}
		if received, _ := io.ReadAll(response.Body); string(received) != "[]" {
			t.Fatalf("the DataNode was shown %s", received)
		}
		response.Body.Close()
	}
	if issued.Load() != 2 || unshared.Load() != 1 {
		t.Errorf("%d tokens and %d transfers without one, expected 2, and 1 before Kerberos was asked for", issued.Load(), unshared.Load())
	}
}

func TestRejectedTicketIsExplained(t *testing.T) {
	var cause atomic.Value
	service := startSecuredNameNode(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, fmt.Sprintf("<h2>GSSException: Failure unspecified at GSS-API level (Mechanism level: %s)</h2>", cause.Load()), http.StatusForbidden)
	})
	for gssMessage, expected := range map[string]string{"Clock skew too great (37)": "NTP", "Checksum failed": "current keys of HTTP/127.0.0.1"} {
		cause.Store(gssMessage)
		err := service.Call(t.Context(), Request{}, "", new(any))
		if !errors.Is(err, access.ErrDenied) || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %v, expected %q", gssMessage, err, expected)
		}
	}
}

func TestATransferNeverLeavesTLSAndNeverQuotesItsToken(t *testing.T) {
	authority := accesstest.NewAuthority(t, "office")
	closed := httptest.NewServer(nil)
	closed.Close()
	for scheme, expected := range map[string]string{"http": "dfs.http.policy", "https": "cannot reach the DataNode"} {
		address := authority.Issue(t, "namenode", time.Hour).Serve(t, 0, func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, fmt.Sprintf("%s://%s/?delegation=s3cret", scheme, closed.Listener.Addr()), http.StatusTemporaryRedirect)
		})
		conf := loadSiteFiles(t, texts{"core-site.xml": formatSiteFile()})
		conf.client = newClient(Credentials{TLS: func() ([]access.TLS, error) { return []access.TLS{{}, {CA: authority.CertFile}}, nil }}, conf.lookupEnv)
		service, err := conf.NameNode("swebhdfs", strings.TrimPrefix(address, "https://"))
		if err == nil {
			_, err = service.Transfer(t.Context(), openRequest, nil) //nolint:bodyclose // it fails
		}
		if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v, expected %q", scheme, err, expected)
		}
	}
}

func TestTokenServiceMatchesHadoopsClients(t *testing.T) {
	for expected, testCase := range map[string]struct {
		scheme, authority string
		settings          []string
	}{
		"127.0.0.1:8020":   {"hdfs", "localhost", nil},
		"127.0.0.1:9871":   {"swebhdfs", "localhost", nil},
		"localhost:9000":   {"hdfs", "LocalHost:9000", []string{"hadoop.security.token.service.use_ip", "false"}},
		"ha-hdfs:pair":     {"hdfs", "pair", []string{"dfs.ha.namenodes.pair", "a,b"}},
		"ha-webhdfs:other": {"webhdfs", "other", []string{"dfs.ha.namenodes.other", "a,b"}},
	} {
		actual, err := loadSiteFiles(t, texts{"core-site.xml": formatSiteFile(testCase.settings...)}).resolveTokenService(t.Context(), testCase.scheme, testCase.authority)
		if actual != expected || err != nil {
			t.Errorf("got %q, %v, expected %q", actual, err, expected)
		}
	}
}
