// Package access provides TLS and authentication for HTTP clients.
package access

import (
	"net/http"
	"net/url"
	"strings"
	"sync"
)

// Settings are the TLS settings and credentials for one cluster. They hold secrets.
type Settings struct {
	TLS TLS
	// Either User and Password, or a bearer Token, or none.
	User, Password, Token string
	// ClusterURL is the only server that receives credentials. If nil, it is the first server of each redirect chain.
	ClusterURL *url.URL
}

// NewTransport returns a transport that calls loadSettings when it is first used, and again for as long as that fails.
// A 401, a 403, a TLS failure and a failure to load are all returned as an ErrDenied.
func NewTransport(loadSettings func() (Settings, error)) http.RoundTripper {
	return &transport{loadSettings: loadSettings}
}

type transport struct {
	loadSettings func() (Settings, error)
	mutex        sync.Mutex
	pools        *connectionPools
}

// connectionPools separates the connections that present a client certificate from those to other servers.
type connectionPools struct {
	Settings
	authenticated, anonymous *http.Transport
}

func (t *transport) loadPools() (*connectionPools, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.pools != nil {
		return t.pools, nil
	}
	settings, err := t.loadSettings()
	if err != nil {
		return nil, deniedError{err}
	}
	authenticated, err := newConnectionPool(settings.TLS)
	if err != nil {
		return nil, err
	}
	anonymous, err := newConnectionPool(TLS{CA: settings.TLS.CA})
	if err != nil {
		return nil, err
	}
	t.pools = &connectionPools{settings, authenticated, anonymous}
	return t.pools, nil
}

func newConnectionPool(settings TLS) (pool *http.Transport, err error) {
	pool = http.DefaultTransport.(*http.Transport).Clone()
	pool.MaxIdleConnsPerHost = 16 // With the default of 2, most concurrent requests to a session would open a connection.
	pool.TLSClientConfig, err = settings.LoadConfig()
	return pool, err
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	pools, err := t.loadPools()
	if err == nil {
		err = checkRedirect(request)
	}
	if err != nil {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, err
	}
	pool, isClusterRequest := pools.anonymous, pools.isClusterRequest(request)
	if isClusterRequest {
		pool, request = pools.authenticated, pools.addCredentials(request)
	}
	response, err := pool.RoundTrip(request)
	if err != nil {
		return nil, ExplainTLSError(err)
	}
	if response.StatusCode != http.StatusUnauthorized && response.StatusCode != http.StatusForbidden {
		return response, nil
	}
	response.Body.Close()
	return nil, Deniedf("%s: %s", response.Status, pools.explainDenial(response.StatusCode, isClusterRequest))
}

func (s Settings) isClusterRequest(request *http.Request) bool {
	return isSameServer(getOriginalRequest(request).URL, request.URL) && (s.ClusterURL == nil || isSameServer(s.ClusterURL, request.URL))
}

func (s Settings) addCredentials(request *http.Request) *http.Request {
	request = request.Clone(request.Context())
	if s.Token != "" {
		request.Header.Set("Authorization", "Bearer "+s.Token)
	} else if s.User != "" {
		request.SetBasicAuth(s.User, s.Password)
	}
	return request
}

func (s Settings) explainDenial(status int, isClusterRequest bool) string {
	switch {
	case !isClusterRequest:
		return "drey sends credentials only to the cluster's url in the job file, and this is another server; check that url"
	case s.Token == "" && s.User == "":
		return "the server requires credentials; give the cluster auth: {user, password} or auth: {token}"
	case status == http.StatusForbidden:
		return "the cluster's auth lacks this permission; drey needs GET, POST and PATCH on all of Flink's API"
	}
	return "the server does not accept the cluster's auth; correct or renew it"
}

// checkRedirect lets only a GET follow a redirect to another server. A write may contain a job's secrets, and one that a
// redirect to a login page turned into a GET would seem to have succeeded.
func checkRedirect(request *http.Request) error {
	original := getOriginalRequest(request)
	if original.Method == http.MethodGet || original.Method == request.Method && isSameServer(original.URL, request.URL) {
		return nil
	}
	return Deniedf("%s redirects a %s here, and drey does not follow; set url to the cluster's own address, or give it auth",
		original.URL.Host, original.Method)
}

// getOriginalRequest returns the request with which a chain of redirects began.
func getOriginalRequest(request *http.Request) *http.Request {
	for request.Response != nil {
		request = request.Response.Request
	}
	return request
}

// isSameServer accepts a change from http to https, but not the reverse.
func isSameServer(from, to *url.URL) bool {
	return strings.EqualFold(from.Host, to.Host) && (to.Scheme == from.Scheme || to.Scheme == "https")
}
