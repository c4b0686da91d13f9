package access

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
)

// ErrDenied means that authentication or authorization failed, on either side. The request had no effect, a retry will not
// help, and the server's state is unknown.
var ErrDenied = errors.New("access denied")

type deniedError struct{ error }

func (deniedError) Is(target error) bool { return target == ErrDenied }

// Deniedf returns an ErrDenied with the formatted message as its text.
func Deniedf(format string, args ...any) error { return deniedError{fmt.Errorf(format, args...)} }

// ExplainTLSError converts a TLS failure into an ErrDenied with its cause and its fix. It returns any other error unchanged.
func ExplainTLSError(err error) error {
	if verificationErr, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return explainCertificateError(verificationErr.UnverifiedCertificates[0], verificationErr.Err)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return Deniedf("the server does not use TLS; enable it on the server, or use http://")
	}
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return Deniedf("the server aborted the TLS handshake (%v); if it requires a client certificate, "+
			"set tls.cert and tls.key to one that it trusts", alert.Err)
	}
	return err
}

func explainCertificateError(leaf *x509.Certificate, err error) error {
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return Deniedf("the server's certificate comes from an unknown authority (%s); set tls.ca to that authority's certificate", leaf.Issuer)
	}
	if mismatch, ok := errors.AsType[x509.HostnameError](err); ok {
		names := slices.Compact(append([]string{leaf.Subject.CommonName}, leaf.DNSNames...))
		return Deniedf("the server's certificate is for %s, not for %s; use that address, or set tls.server-name to that name",
			strings.TrimPrefix(strings.Join(names, " or "), " or "), mismatch.Host)
	}
	if validityErr := checkValidityPeriod(leaf); validityErr != nil {
		return Deniedf("the server's certificate %v; renew it, or set this machine's clock", validityErr)
	}
	return Deniedf("the server's certificate is not accepted (%v); renew it, or correct tls.ca", err)
}
