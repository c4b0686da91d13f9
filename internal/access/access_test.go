package access_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"drey/internal/access"
	"drey/internal/access/accesstest"
)

// echoCredentials responds with the credentials that it received, or with the status in its query.
func echoCredentials(w http.ResponseWriter, r *http.Request) {
	if status, _ := strconv.Atoi(r.FormValue("status")); status != 0 {
		w.Header().Set("Location", r.FormValue("to"))
		w.WriteHeader(status)
		return
	}
	fmt.Fprint(w, r.Header.Get("Authorization"))
	if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		fmt.Fprint(w, " ", r.TLS.PeerCertificates[0].Subject.CommonName)
	}
}

func sendRequest(settings access.Settings, method, address string) (string, error) {
	client := http.Client{Transport: access.NewTransport(func() (access.Settings, error) { return settings, nil })}
	request, err := http.NewRequest(method, address, strings.NewReader(""))
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	return string(reply), err
}

func writeFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "my café.pem")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func readFile(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestCredentialsAreSentOnlyToTheCluster(t *testing.T) {
	ca := accesstest.NewAuthority(t, "office")
	server, me := ca.Issue(t, "flink", time.Hour), ca.Issue(t, "me", time.Hour)
	authenticated, other := server.Serve(t, tls.RequireAnyClientCert, echoCredentials), server.Serve(t, tls.RequestClientCert, echoCredentials)
	own := access.TLS{CA: ca.CertFile, Cert: me.CertFile, Key: me.KeyFile}
	bearer := access.Settings{TLS: own, Token: "t0ken"}
	fromWindows := writeFile(t, "\ufeff"+strings.ReplaceAll(readFile(t, me.CertFile)+readFile(t, me.KeyFile), "\n", "\r\n"))
	clusterURL, _ := url.Parse(authenticated)
	for name, testCase := range map[string]struct {
		settings          access.Settings
		address, expected string
	}{
		"bearer":               {bearer, authenticated, "Bearer t0ken me"},
		"basic":                {access.Settings{TLS: own, User: "é", Password: "a:b"}, authenticated, "Basic w6k6YTpi me"},
		"one file":             {access.Settings{TLS: access.TLS{CA: ca.CertFile, Cert: fromWindows}}, authenticated, " me"},
		"common name":          {access.Settings{TLS: access.TLS{CA: ca.CertFile, ServerName: "flink"}}, other, ""},
		"redirect within":      {bearer, authenticated + "?status=302&to=/there", "Bearer t0ken me"},
		"redirect elsewhere":   {bearer, authenticated + "?status=307&to=" + other, ""},
		"onward from there":    {bearer, authenticated + "?status=307&to=" + url.QueryEscape(other+"?status=307&to=/on"), ""},
		"the cluster's former": {access.Settings{TLS: own, Token: "t0ken", ClusterURL: clusterURL}, other, ""},
	} {
		if actual, err := sendRequest(testCase.settings, http.MethodGet, testCase.address); actual != testCase.expected || err != nil {
			t.Errorf("%s: the server saw %q (%v), expected %q", name, actual, err, testCase.expected)
		}
	}
}

func TestDenialsGiveCauseAndFix(t *testing.T) {
	ca := accesstest.NewAuthority(t, "office")
	server, expired := ca.Issue(t, "flink", time.Hour), ca.Issue(t, "old", -time.Hour)
	open, plain := server.Serve(t, tls.NoClientCert, echoCredentials), httptest.NewServer(http.HandlerFunc(echoCredentials))
	defer plain.Close()
	trusting := access.TLS{CA: ca.CertFile}
	get := func(settings access.TLS, token, address string) error {
		_, err := sendRequest(access.Settings{TLS: settings, Token: token}, http.MethodGet, address)
		return err
	}
	post := func(address string) error {
		_, err := sendRequest(access.Settings{TLS: trusting}, http.MethodPost, address)
		return err
	}
	encrypted := writeFile(t, "-----BEGIN ENCRYPTED PRIVATE KEY-----\n-----END ENCRYPTED PRIVATE KEY-----\n")
	for expected, err := range map[string]error{
		"unknown authority (CN=office); set tls.ca": get(access.TLS{}, "", open),
		"unknown authority":                         get(access.TLS{ServerName: "flink"}, "", open),
		"server's certificate expired at":           get(trusting, "", expired.Serve(t, tls.NoClientCert, echoCredentials)),
		"is for flink, not for other":               get(access.TLS{CA: ca.CertFile, ServerName: "other"}, "", open),
		"set tls.cert and tls.key":                  get(trusting, "", server.Serve(t, tls.RequireAnyClientCert, echoCredentials)),
		"does not use TLS":                          get(trusting, "", strings.Replace(plain.URL, "http", "https", 1)),
		"cert.pem expired at":                       get(access.TLS{Cert: expired.CertFile, Key: expired.KeyFile}, "", open),
		"not a certificate and its key":             get(access.TLS{Cert: server.CertFile, Key: expired.KeyFile}, "", open),
		"is encrypted":                              get(access.TLS{Cert: server.CertFile, Key: encrypted}, "", open),
		"is not PEM":                                get(access.TLS{CA: writeFile(t, "\xfe\xed\xfe\xed")}, "", open),
		"holds no certificate":                      get(access.TLS{CA: ca.KeyFile}, "", open),
		"no such file":                              get(access.TLS{CA: ca.CertFile + "x"}, "", open),
		"401 Unauthorized: the server requires":     get(trusting, "", open+"?status=401"),
		"correct or renew it":                       get(trusting, "t0ken", open+"?status=401"),
		"403 Forbidden: the cluster's auth lacks":   get(trusting, "t0ken", open+"?status=403"),
		"this is another server":                    get(trusting, "t0ken", open+"?status=302&to="+url.QueryEscape(plain.URL+"?status=401")),
		"redirects a POST":                          post(open + "?status=302&to=/login"),
		"drey does not follow":                      post(open + "?status=307&to=" + plain.URL),
	} {
		if !errors.Is(err, access.ErrDenied) || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "t0ken") {
			t.Errorf("got %v, expected a denial with %q", err, expected)
		}
	}
}

func TestSettingsAreReadUntilTheyWork(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(echoCredentials))
	defer server.Close()
	loads := 0
	client := http.Client{Transport: access.NewTransport(func() (settings access.Settings, err error) {
		if loads++; loads == 1 {
			err = errors.New("not yet")
		}
		return settings, err
	})}
	for i := range 3 {
		response, err := client.Get(server.URL)
		if errors.Is(err, access.ErrDenied) != (i == 0) {
			t.Fatalf("request %d: %v", i, err)
		}
		if err == nil {
			response.Body.Close()
		}
	}
	if loads != 2 {
		t.Errorf("the settings were read %d times, expected 2", loads)
	}
}
