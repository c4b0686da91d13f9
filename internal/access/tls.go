package access

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"time"
)

// TLS names the trusted authorities and drey's client certificate, as PEM files. The zero TLS trusts the system's
// authorities.
type TLS struct {
	// CA replaces the system's authorities.
	CA string
	// Cert is a client certificate. Without Key, its file holds the key too.
	Cert, Key string
	// ServerName is the name expected in the server's certificate, instead of the host.
	ServerName string
}

// LoadConfig reads the files. Any error is an ErrDenied.
func (t TLS) LoadConfig() (*tls.Config, error) {
	// Go disables this suite by default, and it is the only one that Flink 1.x enables. It has the lowest priority.
	config := &tls.Config{CipherSuites: []uint16{tls.TLS_RSA_WITH_AES_128_CBC_SHA}}
	for _, suite := range tls.CipherSuites() {
		config.CipherSuites = append(config.CipherSuites, suite.ID)
	}
	if t.CA != "" {
		config.RootCAs = x509.NewCertPool()
	}
	if err := t.addCATo(config.RootCAs); err != nil {
		return nil, err
	}
	if t.Cert != "" {
		if _, err := t.loadClientCertificate(nil); err != nil {
			return nil, err
		}
		// Read at each handshake, a renewed certificate needs no restart.
		config.GetClientCertificate = t.loadClientCertificate
	}
	if t.ServerName != "" {
		// Go's own check ignores the common name, and keytool writes no other by default.
		config.InsecureSkipVerify, config.VerifyConnection = true, newServerNameVerifier(config.RootCAs, t.ServerName)
	}
	return config, nil
}

func (t TLS) loadClientCertificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	cert, err := readPEM("cert", t.Cert)
	if err != nil {
		return nil, err
	}
	keyFile := cmp.Or(t.Key, t.Cert)
	key, err := readPEM("key", keyFile)
	if err != nil {
		return nil, err
	}
	if bytes.Contains(key, []byte("ENCRYPTED")) {
		return nil, Deniedf("tls.key: %s is encrypted; write an unencrypted copy, readable only by you, with openssl pkey", keyFile)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, Deniedf("tls.cert and tls.key are not a certificate and its key (%v); check %s", err, keyFile)
	}
	if err := checkValidityPeriod(pair.Leaf); err != nil {
		return nil, Deniedf("tls.cert: %s %v; renew it, or set this machine's clock", t.Cert, err)
	}
	return &pair, nil
}

func readPEM(key, path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, Deniedf("tls.%s: %v; correct the path", key, err)
	}
	if !bytes.Contains(content, []byte("-----BEGIN ")) {
		return nil, Deniedf("tls.%s: %s is not PEM; convert a key store with keytool -exportcert -rfc, or openssl pkcs12 -nodes", key, path)
	}
	return bytes.TrimPrefix(content, []byte("\ufeff")), nil
}

func newServerNameVerifier(roots *x509.CertPool, name string) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		leaf, options := state.PeerCertificates[0], x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, intermediate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(intermediate)
		}
		if leaf.Subject.CommonName != name {
			options.DNSName = name
		}
		if _, err := leaf.Verify(options); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
}

func checkValidityPeriod(certificate *x509.Certificate) error {
	switch now := time.Now(); {
	case now.After(certificate.NotAfter):
		return fmt.Errorf("expired at %s", certificate.NotAfter.Format(time.RFC3339))
	case now.Before(certificate.NotBefore):
		return fmt.Errorf("is not valid before %s", certificate.NotBefore.Format(time.RFC3339))
	}
	return nil
}

// LoadMergedConfig trusts the system's authorities and those of each TLS, and presents the first client certificate.
func LoadMergedConfig(all []TLS) (*tls.Config, error) {
	var own TLS
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, Deniedf("read the system's certificate authorities: %v", err)
	}
	for _, t := range all {
		if own.Cert == "" {
			own.Cert, own.Key = t.Cert, t.Key
		}
		if err := t.addCATo(roots); err != nil {
			return nil, err
		}
	}
	config, err := own.LoadConfig()
	if err == nil {
		config.RootCAs = roots
	}
	return config, err
}

func (t TLS) addCATo(roots *x509.CertPool) error {
	if t.CA == "" {
		return nil
	}
	authorities, err := readPEM("ca", t.CA)
	if err == nil && !roots.AppendCertsFromPEM(authorities) {
		return Deniedf("tls.ca: %s holds no certificate; name the authority's certificate", t.CA)
	}
	return err
}
