// Package accesstest issues certificates for tests.
package accesstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certificate is a key pair, in memory and in PEM files.
type Certificate struct {
	tls.Certificate
	CertFile, KeyFile string
}

// NewAuthority returns a private certificate authority.
func NewAuthority(t testing.TB, name string) Certificate {
	return Certificate{}.signCertificate(t, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
}

// Issue returns a certificate for a client or for a server at 127.0.0.1. With a negative validity, it has expired.
func (c Certificate) Issue(t testing.TB, name string, validity time.Duration) Certificate {
	return c.signCertificate(t, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(validity), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		DNSNames: []string{name},
	})
}

func (c Certificate) signCertificate(t testing.TB, template *x509.Certificate) Certificate {
	t.Helper()
	requireNoError := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	requireNoError(err)
	if c.Leaf == nil {
		c.Leaf, c.PrivateKey = template, key
	}
	template.NotBefore = time.Now().Add(-24 * time.Hour)
	certDER, err := x509.CreateCertificate(rand.Reader, template, c.Leaf, key.Public(), c.PrivateKey)
	requireNoError(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	requireNoError(err)
	dir := t.TempDir()
	issued := Certificate{CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	requireNoError(os.WriteFile(issued.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600))
	requireNoError(os.WriteFile(issued.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	issued.Certificate, err = tls.LoadX509KeyPair(issued.CertFile, issued.KeyFile)
	requireNoError(err)
	return issued
}

// Serve starts an https server with the certificate, and returns its address. It is closed when the test ends.
func (c Certificate) Serve(t testing.TB, clientAuth tls.ClientAuthType, handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{c.Certificate}, ClientAuth: clientAuth}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL
}
