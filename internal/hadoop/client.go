package hadoop

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"drey/internal/access"
	"drey/internal/kerberos"
)

const (
	dialTimeout = 5 * time.Second
	// responseTimeout bounds the wait for a response's headers, and stallTimeout any pause in a transfer.
	responseTimeout = 20 * time.Second
	stallTimeout    = time.Minute
)

// client is what all of a configuration's services share.
type client struct {
	httpClient     *http.Client
	getHTTPSClient func() (*http.Client, error)
	login          *kerberos.Login
	// kerberosHosts holds each host:port that has asked for Kerberos.
	kerberosHosts sync.Map
}

func newClient(credentials Credentials, env kerberos.LookupEnv) *client {
	return &client{
		httpClient: newHTTPClient(nil),
		login:      kerberos.New(credentials.Kerberos, env),
		getHTTPSClient: sync.OnceValues(func() (*http.Client, error) {
			var settings []access.TLS
			if credentials.TLS != nil {
				var err error
				if settings, err = credentials.TLS(); err != nil {
					return nil, access.Deniedf("%v", err)
				}
			}
			config, err := access.LoadMergedConfig(settings)
			return newHTTPClient(config), err
		}),
	}
}

func (c *client) sendRequest(request *http.Request) (*http.Response, error) {
	httpClient, err := c.httpClient, error(nil)
	if request.URL.Scheme == "https" {
		if httpClient, err = c.getHTTPSClient(); err != nil {
			return nil, err
		}
	}
	response, err := httpClient.Do(request)
	if err != nil {
		// The wrapper quotes the URL, which may hold a token.
		return nil, access.ExplainTLSError(errors.Unwrap(err))
	}
	return response, nil
}

// newHTTPClient returns a client that, like Hadoop's own, uses no proxy. It follows no redirect by itself.
func newHTTPClient(config *tls.Config) *http.Client {
	dialer := net.Dialer{Timeout: dialTimeout}
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				connection, err := dialer.DialContext(ctx, network, address)
				return stallTimeoutConn{connection}, err
			},
			TLSClientConfig:       config,
			TLSHandshakeTimeout:   responseTimeout,
			ResponseHeaderTimeout: responseTimeout,
			// Short, since a write on a connection that the server is closing is not retried.
			IdleConnTimeout:     3 * time.Second,
			MaxIdleConnsPerHost: 32,
		},
	}
}

// stallTimeoutConn fails after stallTimeout without traffic in either direction.
type stallTimeoutConn struct{ net.Conn }

func (c stallTimeoutConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout)) // on a closed connection, Read fails too
	return c.Conn.Read(p)
}

func (c stallTimeoutConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout))
	return c.Conn.Write(p)
}
