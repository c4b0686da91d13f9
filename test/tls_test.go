package test

import (
	"crypto/tls"
	"io/fs"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"drey/internal/access"
	"drey/internal/access/accesstest"
	"drey/internal/cluster"
	"drey/test/fixture"
	"drey/test/harness"
)

// newMutualTLS returns a Flink configuration that requires a client certificate, and the matching client settings.
// Flink's certificate has keytool's defaults: it is self-signed and has only a common name.
func newMutualTLS(t *testing.T) (flinkConfig keys, client access.TLS) {
	t.Helper()
	dir, authority := t.TempDir(), accesstest.NewAuthority(t, "clients")
	const password = "changeit"
	keyStore, trustStore, exported := filepath.Join(dir, "keys.p12"), filepath.Join(dir, "trust.p12"), filepath.Join(dir, "flink.pem")
	for _, args := range [][]string{
		{"-genkeypair", "-keystore", keyStore, "-dname", "CN=flink.rest", "-keyalg", "RSA"},
		{"-exportcert", "-keystore", keyStore, "-rfc", "-file", exported},
		{"-importcert", "-keystore", trustStore, "-noprompt", "-file", authority.CertFile},
	} {
		harness.Check(t, fixture.Run(exec.Command("keytool", append(args, "-storepass", password)...)))
	}
	const rest = "security.ssl.rest."
	clientCertificate := authority.Issue(t, "drey", time.Hour)
	return keys{
		rest + "enabled": "true", rest + "authentication-enabled": "true",
		rest + "keystore": keyStore, rest + "keystore-password": password, rest + "key-password": password,
		rest + "truststore": trustStore, rest + "truststore-password": password,
	}, access.TLS{CA: exported, Cert: clientCertificate.CertFile, Key: clientCertificate.KeyFile, ServerName: "flink.rest"}
}

func formatTLSSection(settings access.TLS) keys {
	return keys{"ca": settings.CA, "cert": settings.Cert, "key": settings.Key, "server-name": settings.ServerName}
}

// assertNoSecretInDirectory fails the test if a file below dir contains one of secrets.
func assertNoSecretInDirectory(t *testing.T, dir string, secrets ...string) {
	t.Helper()
	harness.Check(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path) // It may be a directory, or a checkpoint that was just deleted.
		if slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(string(content), secret) }) {
			t.Errorf("%s contains a secret", path)
		}
		return nil
	}))
}

// startAuthenticatingProxy serves target under /teams/flink and requires a password or a token. The token "viewer" is
// read-only.
func startAuthenticatingProxy(t *testing.T, server accesstest.Certificate, target string, client access.TLS, secret *atomic.Value) string {
	forward := httputil.NewSingleHostReverseProxy(harness.Must(url.Parse(target))(t))
	forward.Transport = &http.Transport{TLSClientConfig: harness.Must(client.LoadConfig())(t)}
	return server.Serve(t, tls.NoClientCert, func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		switch {
		case token == "viewer" && r.Method != http.MethodGet:
			w.WriteHeader(http.StatusForbidden)
		case token == "viewer" || token == secret.Load() || user == "ops" && password == secret.Load():
			http.StripPrefix("/teams/flink", forward).ServeHTTP(w, r)
		default:
			// The body is Flink's response for an unknown job.
			http.Error(w, `{"errors":["FlinkJobNotFoundException"]}`, http.StatusUnauthorized)
		}
	}) + "/teams/flink/"
}

func TestTLSToManagedSessionAndThroughProxy(t *testing.T) {
	p := newProject(t)
	p.Flink = "1.18.1" // Its only cipher suite is one that Go does not offer by default.
	config, client := newMutualTLS(t)
	own := harness.With(harness.NewLocalCluster(cluster.Session), "config", config)
	direct := harness.With(p.NewCounterJob("direct"), "cluster", "own")
	p.WriteJobFile(keys{"clusters": keys{"own": own}, "jobs": jobs{"direct": direct}})
	p.Start("up").ExpectExit(exitFailed, "the server's certificate", "tls.")

	own["tls"] = formatTLSSection(client)
	p.WriteJobFile(keys{"clusters": keys{"own": own}, "jobs": jobs{"direct": direct}})
	p.Run("up")
	session := p.ListClusters()[0].URL
	assertEqual(t, "the session's scheme", session[:len("https:")], "https:")

	const password = "pässword: #1"
	var secret atomic.Value
	secret.Store(password)
	officeAuthority := accesstest.NewAuthority(t, "office")
	proxy := harness.NewRemoteCluster(startAuthenticatingProxy(t, officeAuthority.Issue(t, "proxy", time.Hour), session, client, &secret))
	proxy["tls"] = keys{"ca": officeAuthority.CertFile}
	writeRemoteCluster := func(remote keys) {
		p.WriteJobFile(keys{
			"clusters": keys{"own": own, "far": remote},
			"jobs":     jobs{"direct": direct, "proxied": harness.With(p.NewCounterJob("proxied"), "cluster", "far")},
		})
	}
	basic := harness.With(proxy, "auth", keys{"user": "ops", "password": "${PROXY_SECRET}"})
	writeRemoteCluster(basic)
	p.Start("doctor").ExpectExit(exitFailed, "${PROXY_SECRET} is not set")
	p.Run("stop", "direct")

	p.Env = append(p.Env, "PROXY_SECRET="+password+"\n")
	for cause, remote := range map[string]keys{
		"unknown authority (CN=office)": harness.With(basic, "tls", nil),
		"certificate expired at":        harness.With(basic, "url", startAuthenticatingProxy(t, officeAuthority.Issue(t, "old", -time.Hour), session, client, &secret)),
		"requires credentials":          proxy,
		"set tls.cert and tls.key":      harness.With(harness.NewRemoteCluster(session), "tls", keys{"ca": client.CA, "server-name": client.ServerName}),
	} {
		writeRemoteCluster(remote)
		p.Start("doctor", "proxied").ExpectExit(exitFailed, cause)
	}
	writeRemoteCluster(harness.With(proxy, "auth", keys{"token": "viewer"}))
	p.Start("up", "proxied").ExpectExit(exitFailed, "403 Forbidden")
	writeRemoteCluster(basic)
	p.Run("doctor")
	p.Run("up", "proxied")
	running := p.GetStatus("proxied").FlinkJobID

	secret.Store("renewed")
	assertEqual(t, "state after HTTP 401", string(p.GetStatus("proxied").State), "unknown")
	p.Start("up", "proxied").ExpectExit(exitUnknown, "401 Unauthorized")
	secret.Store(password)
	writeRemoteCluster(harness.With(proxy, "auth", keys{"token": "${PROXY_SECRET}"}))
	p.Run("up", "proxied")
	assertEqual(t, "the job after a change of credentials", p.GetStatus("proxied").FlinkJobID, running)
	p.Run("stop", "proxied")
	p.AssertExactlyOnce("proxied")
	assertNoSecretInDirectory(t, p.State, password, "PROXY_SECRET", "PRIVATE KEY")
	assertNoSecretInDirectory(t, p.ListClusters()[0].Dir, password)
}
