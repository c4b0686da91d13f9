// Package kerberos authenticates drey to HTTP servers with SPNEGO, from a keytab or a ticket cache.
package kerberos

import (
	"context"
	"encoding/base64"
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/go-krb5/krb5/client"
	"github.com/go-krb5/krb5/messages"
	"github.com/go-krb5/krb5/spnego"
	"github.com/go-krb5/krb5/types"
	"golang.org/x/sync/singleflight"

	"drey/internal/access"
)

// Settings name a keytab and a principal in it. The zero Settings select the user's ticket cache.
type Settings struct{ Principal, Keytab string }

// LookupEnv returns an environment variable, as os.LookupEnv does.
type LookupEnv func(string) (string, bool)

// GetValue returns "" for a variable that is not set.
func (e LookupEnv) GetValue(name string) string {
	value, _ := e(name)
	return value
}

// Login gets tickets when they are needed. When they expire it reads its files again, so it outlives any one ticket.
// It is safe for concurrent use. Its errors are access.ErrDenied or ErrNoKDC.
type Login struct {
	Settings
	env            LookupEnv
	ticketRequests singleflight.Group

	mutex   sync.Mutex
	session *client.Client
	// canonicalHosts holds the hosts that the KDC knows by another name.
	canonicalHosts map[string]string
	rejection      cachedRejection
}

// cachedRejection is a KDC's rejection of some keys. Repeating the login would lock the account.
type cachedRejection struct {
	keys      string
	expiresAt time.Time
	err       error
}

const rejectionTTL = time.Minute

// New returns a Login. It does no I/O.
func New(settings Settings, env LookupEnv) *Login {
	return &Login{Settings: settings, env: env, canonicalHosts: map[string]string{}}
}

// LoadPrincipal returns the principal with its realm. It does not ask the KDC.
func (l *Login) LoadPrincipal() (string, error) {
	p, err := loadProfile(l.env)
	if err != nil {
		return "", err
	}
	if l.Keytab != "" {
		keys, err := loadKeys(l.Settings, p)
		return keys.getPrincipal(), err
	}
	cache, err := loadCache(l.env, p)
	if err != nil {
		return "", err
	}
	return cache.getPrincipal(), nil
}

// GetDefaultRealm returns default_realm, or "" if krb5.conf has none or is unreadable.
func (l *Login) GetDefaultRealm() string {
	p, err := loadProfile(l.env)
	if err != nil {
		return ""
	}
	return p.getLibDefault("default_realm")
}

// Check logs in again, which verifies krb5.conf and either the ticket cache or the keytab and the KDC.
func (l *Login) Check() error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	session, err := l.logIn()
	if err == nil {
		l.replaceSession(session)
	}
	return err
}

// ExtractKeytab returns the principal and a keytab that contains only its keys.
func (l *Login) ExtractKeytab() (principal string, keytab []byte, err error) {
	p, err := loadProfile(l.env)
	if err != nil {
		return "", nil, err
	}
	keys, err := loadKeys(l.Settings, p)
	if err != nil {
		return "", nil, err
	}
	keytab, err = keys.keytab.Marshal()
	return keys.getPrincipal(), keytab, err
}

type serviceTicket struct {
	messages.Ticket
	key    types.EncryptionKey
	client *client.Client
}

// Negotiate returns the Authorization header for one request to a host.
func (l *Login) Negotiate(ctx context.Context, host string) (string, error) {
	// The library cannot be interrupted, and waits seconds for an unreachable KDC.
	pendingRequest := l.ticketRequests.DoChan(host, func() (any, error) { return l.getServiceTicket(strings.ToLower(host)) })
	select {
	case <-ctx.Done():
		return "", errors.Join(ErrNoKDC, ctx.Err())
	case result := <-pendingRequest:
		if result.Err != nil {
			return "", result.Err
		}
		return result.Val.(serviceTicket).buildAuthorizationHeader()
	}
}

func (t serviceTicket) buildAuthorizationHeader() (string, error) {
	initToken, err := spnego.NewNegTokenInitKRB5(t.client, t.Ticket, t.key)
	if err != nil {
		return "", err
	}
	token, err := (&spnego.SPNEGOToken{Init: true, NegTokenInit: initToken}).Marshal()
	return "Negotiate " + base64.StdEncoding.EncodeToString(token), err
}

// DiscardTickets is for a server that has rejected a ticket, as it does after its own keys are replaced.
func (l *Login) DiscardTickets() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.replaceSession(nil)
}

func (l *Login) replaceSession(session *client.Client) {
	if l.session != nil {
		l.session.Destroy()
	}
	l.session = session
}

func (l *Login) getServiceTicket(host string) (serviceTicket, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.session != nil {
		if t, err := l.requestServiceTicket(host); err == nil {
			return t, nil
		}
	}
	session, err := l.logIn()
	if err != nil {
		return serviceTicket{}, err
	}
	l.replaceSession(session)
	t, err := l.requestServiceTicket(host)
	if isUnknownServer(err) {
		if name := resolveCanonicalName(host); name != host {
			l.canonicalHosts[host] = name
			t, err = l.requestServiceTicket(host)
		}
	}
	switch {
	case isUnknownServer(err):
		delete(l.canonicalHosts, host)
		return t, explainUnknownServer(err, host)
	case err != nil:
		return t, explainKDCError(err, session.Credentials.UserName()+"@"+session.Credentials.Domain())
	}
	return t, nil
}

func (l *Login) requestServiceTicket(host string) (t serviceTicket, err error) {
	if name, ok := l.canonicalHosts[host]; ok {
		host = name
	}
	t.client = &client.Client{Credentials: l.session.Credentials} // Destroy does not clear this copy.
	t.Ticket, t.key, err = l.session.GetServiceTicket("HTTP/" + host)
	return t, err
}

func (l *Login) logIn() (*client.Client, error) {
	p, err := loadProfile(l.env)
	if err != nil {
		return nil, err
	}
	if l.Keytab == "" {
		cache, err := loadCache(l.env, p)
		if err != nil {
			return nil, err
		}
		return cache.logIn(p)
	}
	keys, err := loadKeys(l.Settings, p)
	if err != nil {
		return nil, err
	}
	content, _ := keys.keytab.Marshal() // it has just been read
	if l.rejection.keys == string(content) && time.Now().Before(l.rejection.expiresAt) {
		return nil, l.rejection.err
	}
	session, err := keys.logIn(p)
	if errors.Is(err, access.ErrDenied) {
		l.rejection = cachedRejection{string(content), time.Now().Add(rejectionTTL), err}
	}
	return session, err
}

// resolveCanonicalName returns the full name behind an alias, a short name or an address.
func resolveCanonicalName(host string) string {
	name := host
	if net.ParseIP(host) == nil {
		name, _ = net.LookupCNAME(host)
	} else if names, _ := net.LookupAddr(host); len(names) > 0 {
		name = names[0]
	}
	if name == "" {
		return host
	}
	return strings.ToLower(strings.TrimSuffix(name, "."))
}
