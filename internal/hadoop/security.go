package hadoop

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"drey/internal/access"
	"drey/internal/kerberos"
	"drey/internal/lazyregexp"
)

// Credentials authenticate drey to Hadoop's servers.
type Credentials struct {
	Kerberos kerberos.Settings
	// TLS is called before the first https request. It may be nil.
	TLS func() ([]access.TLS, error)
}

// UsesKerberos reports whether the cluster is secured, so that an application needs tokens.
func (c *Config) UsesKerberos() bool {
	return strings.EqualFold(c.Get("hadoop.security.authentication"), "kerberos")
}

// Login returns the login for servers that require Kerberos.
func (c *Config) Login() *kerberos.Login { return c.client.login }

var (
	errKerberosRequired = access.Deniedf("it requires Kerberos (401)")
	// ErrNoHTTPAuthentication means that a cluster has Kerberos for RPC only.
	ErrNoHTTPAuthentication = access.Deniedf("the cluster uses Kerberos, but not on its web ports, and drey needs it there; " +
		"its administrator must set hadoop.http.authentication.type to kerberos, and add " +
		"org.apache.hadoop.security.AuthenticationFilterInitializer to hadoop.http.filter.initializers")

	gssFailure           = lazyregexp.New(`GSSException: [^<"\n]*`)
	isNegotiateChallenge = func(challenge string) bool { return strings.HasPrefix(strings.ToLower(challenge), "negotiate") }
)

// checkAuthentication returns an access.ErrDenied if response is an authentication failure.
func (s *Service) checkAuthentication(response *http.Response, text string) error {
	status, cause := response.StatusCode, gssFailure().FindString(text)
	isAnonymous := status == http.StatusUnauthorized || strings.Contains(text, "static user")
	switch sentTicket := response.Request.Header.Get("Authorization") != ""; {
	case status != http.StatusUnauthorized && status != http.StatusForbidden:
		return nil
	case sentTicket && strings.Contains(cause, "Clock skew"):
		return access.Deniedf("clock skew between it and this machine: %s", kerberos.SkewAdvice)
	case sentTicket && (cause != "" || status == http.StatusUnauthorized):
		s.conf.Login().DiscardTickets()
		return access.Deniedf("it does not accept the Kerberos ticket (%s); check that its keytab has the current keys of HTTP/%s",
			strings.TrimSpace(fmt.Sprint(status, " ", cause)), response.Request.URL.Hostname())
	case status == http.StatusUnauthorized && slices.ContainsFunc(response.Header.Values("WWW-Authenticate"), isNegotiateChallenge):
		return errKerberosRequired
	case !sentTicket && s.conf.UsesKerberos() && isAnonymous:
		return ErrNoHTTPAuthentication
	case status == http.StatusUnauthorized:
		return access.Deniedf("it does not accept the user name %s (401), and offers no Kerberos; see hadoop.http.authentication.type", s.conf.User)
	}
	return nil
}
