package kerberos

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-krb5/krb5/keytab"
	"github.com/go-krb5/krb5/messages"
	"github.com/go-krb5/krb5/service"
	"github.com/go-krb5/krb5/spnego"

	"drey/internal/access"
	"drey/test/kdctest"
)

// realm is a real KDC that knows a web server on localhost.
type realm struct {
	*testing.T
	*kdctest.KDC
	dir string
}

func newRealm(t *testing.T, skew time.Duration) realm {
	if testing.Short() {
		t.Skip("needs a KDC")
	}
	t.Parallel()
	kdc, err := kdctest.Start(t.Context(), skew)
	r := realm{t, kdc, t.TempDir()}
	r.requireNoError(err)
	t.Cleanup(func() { r.requireNoError(kdc.Stop()) })
	r.requireNoError(kdc.AddPrincipal(t.Context(), "HTTP/localhost", time.Hour, r.getPath("server")))
	return r
}

func (r realm) requireNoError(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r realm) getPath(name string) string { return filepath.Join(r.dir, name) }

func (r realm) newLogin(principal, keytab string) *Login {
	if keytab != "" {
		keytab = r.getPath(keytab)
	}
	return New(Settings{principal, keytab}, newLookupEnv(map[string]string{"KRB5_CONFIG": r.Config, "KRB5CCNAME": r.getPath("cache")}))
}

// assertAccepted checks a login's Authorization header as the web server would.
func (r realm) assertAccepted(login *Login, host string) {
	r.Helper()
	header, err := login.Negotiate(r.Context(), host)
	r.requireNoError(err)
	encoded, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(header, "Negotiate "))
	r.requireNoError(err)
	keys, err := keytab.Load(r.getPath("server"))
	r.requireNoError(err)
	var token spnego.SPNEGOToken
	r.requireNoError(token.Unmarshal(encoded))
	if ok, _, status := spnego.SPNEGOService(keys, service.DecodePAC(false)).AcceptSecContext(&token); !ok {
		r.Fatal(status)
	}
}

func (r realm) assertDenied(login *Login, expected string) {
	r.Helper()
	_, err := login.Negotiate(r.Context(), "localhost")
	if !errors.Is(err, access.ErrDenied) || errors.Is(err, os.ErrNotExist) || !strings.Contains(err.Error(), expected) {
		r.Errorf("got %q, expected a denial with %q", err, expected)
	}
}

func TestAKeytabOutlivesItsTicketsAndItsKeys(t *testing.T) {
	r := newRealm(t, 0)
	r.requireNoError(r.AddPrincipal(t.Context(), "flink", 3*time.Second, r.getPath("keys")))
	login := r.newLogin("flink", "keys")
	r.assertAccepted(login, "LocalHost")
	r.assertAccepted(login, "127.0.0.1")
	r.requireNoError(r.RunKadmin(t.Context(), "ktadd", "-k", r.getPath("keys"), "flink"))
	time.Sleep(4 * time.Second)
	before := strings.Count(r.ReadLog(), "ISSUE")
	r.assertAccepted(login, "localhost")
	if strings.Count(r.ReadLog(), "ISSUE") == before {
		t.Error("an expired ticket was used")
	}
}

func TestEveryTypeOfAESKeyLogsIn(t *testing.T) {
	r := newRealm(t, 0)
	for _, keyType := range []string{"aes128-cts", "aes256-cts", "aes128-sha2", "aes256-sha2"} {
		r.requireNoError(r.RunKadmin(t.Context(), "addprinc", "-randkey", keyType))
		r.requireNoError(r.RunKadmin(t.Context(), "ktadd", "-e", keyType+":normal", "-k", r.getPath("keys"), keyType))
		r.assertAccepted(r.newLogin(keyType+"@"+kdctest.Realm, "keys"), "localhost")
	}
}

func TestRenewedTicketCacheIsReloaded(t *testing.T) {
	r := newRealm(t, 0)
	r.requireNoError(r.AddPrincipal(t.Context(), "flink", time.Hour, r.getPath("keys")))
	login := r.newLogin("", "")
	r.assertDenied(login, "run kinit")
	r.requireNoError(r.RunKinit(t.Context(), "flink", r.getPath("keys"), r.getPath("cache"), 3*time.Second))
	r.assertAccepted(login, "localhost")
	time.Sleep(4 * time.Second)
	r.assertDenied(login, "expired at")
	r.requireNoError(r.RunKinit(t.Context(), "flink", r.getPath("keys"), r.getPath("cache"), time.Hour))
	r.assertAccepted(login, "localhost")
}

func TestWrongKeytabIsReportedAndNotRetried(t *testing.T) {
	r := newRealm(t, 0)
	r.requireNoError(r.AddPrincipal(t.Context(), "flink", time.Hour, r.getPath("keys")))
	r.assertDenied(r.newLogin("flink", "absent"), "correct the path")
	r.assertDenied(r.newLogin("other", "keys"), "only for flink@"+kdctest.Realm)
	r.requireNoError(r.AddPrincipal(t.Context(), "gone", time.Hour, r.getPath("keys")))
	r.requireNoError(r.RunKadmin(t.Context(), "delprinc", "-force", "gone"))
	r.assertDenied(r.newLogin("gone", "keys"), "does not know gone@")

	r.requireNoError(r.RunKadmin(t.Context(), "cpw", "-randkey", "flink"))
	login := r.newLogin("flink", "keys")
	for range 10 {
		r.assertDenied(login, "get a new keytab")
	}
	if failures := strings.Count(r.ReadLog(), "PREAUTH_FAILED"); failures != 1 {
		t.Errorf("the KDC saw %d failed logins, expected 1", failures)
	}
	r.requireNoError(r.RunKadmin(t.Context(), "ktadd", "-k", r.getPath("keys"), "flink"))
	r.assertAccepted(login, "localhost")

	r.requireNoError(r.RunKadmin(t.Context(), "delprinc", "-force", "HTTP/localhost"))
	r.assertDenied(r.newLogin("flink", "keys"), "does not know the service HTTP/localhost")
	r.Kill()
	if _, err := r.newLogin("flink", "keys").Negotiate(t.Context(), "localhost"); !errors.Is(err, ErrNoKDC) {
		t.Errorf("with the KDC down: %v", err)
	}
}

func TestClockSkewIsNamed(t *testing.T) {
	for _, skew := range []time.Duration{time.Hour, -time.Hour, 48 * time.Hour} {
		t.Run(skew.String(), func(t *testing.T) {
			r := newRealm(t, skew)
			r.requireNoError(r.AddPrincipal(t.Context(), "flink", time.Hour, r.getPath("keys")))
			r.assertDenied(r.newLogin("flink", "keys"), "clock skew")
		})
	}
}

func TestTruncatedFileNeitherPanicsNorLeaksItsKeys(t *testing.T) {
	r := newRealm(t, 0)
	r.requireNoError(r.AddPrincipal(t.Context(), "flink", time.Hour, r.getPath("keys")))
	r.requireNoError(r.RunKinit(t.Context(), "flink", r.getPath("keys"), r.getPath("cache"), time.Hour))
	for name, login := range map[string]*Login{"keys": r.newLogin("flink", "keys"), "cache": r.newLogin("", "")} {
		content, err := os.ReadFile(r.getPath(name))
		r.requireNoError(err)
		for length := range content {
			r.requireNoError(os.WriteFile(r.getPath(name), content[:length], 0o600))
			_, err := login.LoadPrincipal()
			if err != nil && (!errors.Is(err, access.ErrDenied) || strings.ContainsFunc(err.Error(), func(r rune) bool { return r < ' ' || r > '~' })) {
				t.Fatalf("%s cut at %d: %q", name, length, err)
			}
		}
	}
}

// addKeyVersionToReplies puts a proxy before the KDC that names the client's key version in each login reply, as Active
// Directory does. MIT's KDC omits it.
func (r realm) addKeyVersionToReplies(version int) {
	profile, err := os.ReadFile(r.Config)
	r.requireNoError(err)
	kdcLine := regexp.MustCompile(`kdc = (127\S+)`).FindStringSubmatch(string(profile))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.requireNoError(err)
	r.Cleanup(func() { listener.Close() })
	text := strings.NewReplacer(kdcLine[0], "kdc = "+listener.Addr().String(), "[libdefaults]", "[libdefaults]\nudp_preference_limit = 1").Replace(string(profile))
	r.requireNoError(os.WriteFile(r.Config, []byte(text), 0o600))
	relayMessage := func(from, to net.Conn) {
		var length uint32
		_ = binary.Read(from, binary.BigEndian, &length) // The client reports any failure.
		message, _ := io.ReadAll(io.LimitReader(from, int64(length)))
		if reply := new(messages.ASRep); reply.Unmarshal(message) == nil {
			reply.EncPart.KVNO = version
			message, _ = reply.Marshal()
		}
		_, _ = to.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...))
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if kdc, err := net.Dial("tcp", kdcLine[1]); err == nil {
				relayMessage(client, kdc)
				relayMessage(kdc, client)
				kdc.Close()
			}
			client.Close()
		}
	}()
}

func TestKeytabLogsInWhateverItsKeyVersion(t *testing.T) {
	r := newRealm(t, 0)
	r.requireNoError(r.AddPrincipal(t.Context(), "flink", time.Hour, r.getPath("keys")))
	r.addKeyVersionToReplies(300)
	r.requireNoError(r.RunKinit(t.Context(), "flink", r.getPath("keys"), r.getPath("cache"), time.Hour))
	r.assertAccepted(r.newLogin("flink", "keys"), "localhost")
	r.requireNoError(r.RunKadmin(t.Context(), "modprinc", "-requires_preauth", "flink"))
	r.requireNoError(r.RunKadmin(t.Context(), "cpw", "-randkey", "flink"))
	r.assertDenied(r.newLogin("flink", "keys"), "get a new keytab")
}

func TestMissingTrustBetweenRealmsIsNamed(t *testing.T) {
	r := newRealm(t, 0)
	r.requireNoError(r.AddPrincipal(t.Context(), "flink", time.Hour, r.getPath("keys")))
	profile, err := os.ReadFile(r.Config)
	r.requireNoError(err)
	r.requireNoError(os.WriteFile(r.Config, append(profile, "[domain_realm]\nlocalhost = OTHER.TEST\n"...), 0o600))
	r.assertDenied(r.newLogin("flink", "keys"), "no trust path to the realm OTHER.TEST")
}
