package hadoop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"drey/internal/access"
)

const tokenParameter = "delegation"

// cachedToken is the delegation token that all transfers share. Without one, a secured NameNode issues a new token for each
// transfer, logs it and retains it for a day.
type cachedToken struct {
	sync.Mutex
	token     string
	expiresAt time.Time
}

// maxDataNodeAttempts exceeds the default replication factor.
const maxDataNodeAttempts = 4

// Transfer asks a NameNode for a DataNode, and sends the request there. A NameNode keeps returning a failed DataNode for ten
// minutes, so each one that accepts no connection is excluded from the next attempt.
func (s *Service) Transfer(ctx context.Context, request Request, body io.Reader) (*http.Response, error) {
	request.Query = maps.Clone(request.Query)
	var unreachableIPs []string
	var lastErr error
	for range maxDataNodeAttempts {
		redirect, err := s.locateDataNode(ctx, request)
		if isInvalidToken(err) {
			redirect, err = s.locateDataNode(ctx, request)
		}
		if err != nil {
			return nil, cmp.Or(lastErr, err)
		}
		response, err := s.followRedirect(ctx, redirect, body)
		if isInvalidToken(err) && s.mayHaveObserver {
			s.observerLaggedAt.Store(new(time.Now()))
			// A body cannot be sent twice, so the caller repeats a write.
			if err = (&UnreachableError{"NameNode", redirect.Request.URL.Host, fmt.Errorf("%w: %s", errObserverLags, err.Error())}); body == nil {
				lastErr = err
				continue
			}
		}
		dial, ok := errors.AsType[*net.OpError](err)
		isDialError := ok && dial.Op == "dial" && dial.Addr != nil
		if !isDialError || ctx.Err() != nil {
			return response, err
		}
		ip, _, _ := net.SplitHostPort(dial.Addr.String())
		unreachableIPs, lastErr = append(unreachableIPs, ip), err
		request.Query.Set("excludedatanodes", strings.Join(unreachableIPs, ","))
	}
	return nil, lastErr
}

func (s *Service) followRedirect(ctx context.Context, redirect *http.Response, body io.Reader) (*http.Response, error) {
	defer redirect.Body.Close()
	location, err := redirect.Location()
	hasFileContent := redirect.StatusCode == http.StatusOK && redirect.Header.Get("Content-Type") == "application/octet-stream"
	if hasFileContent || err == nil && location.Query().Get("data") == "true" {
		return nil, fmt.Errorf("%s is an HttpFS gateway, which drey does not support because its RENAME cannot replace a file atomically; "+
			"use the NameNode's own web address", redirect.Request.URL.Host)
	}
	if err != nil {
		return nil, s.newResponseError(redirect, nil)
	}
	if redirect.Request.URL.Scheme == "https" && location.Scheme != "https" {
		return nil, wrapRequestError("DataNode", location.Host, access.Deniedf("the NameNode redirects from https to http; check dfs.http.policy"))
	}
	s.bypassLaggingObserver(location, redirect.Request.URL.Host)
	// No ticket is sent: the NameNode has put the DataNode's token into the address.
	dataNodeRequest, err := newRequest(ctx, redirect.Request.Method, location.String(), "application/octet-stream", body)
	if err != nil {
		return nil, s.newResponseError(redirect, nil)
	}
	return s.sendRequest("DataNode", dataNodeRequest)
}

func (s *Service) locateDataNode(ctx context.Context, request Request) (*http.Response, error) {
	token, err := s.getTransferToken(ctx)
	if err != nil {
		return nil, err
	}
	if token != "" {
		request.Query.Set(tokenParameter, token)
	}
	redirect, err := s.Do(ctx, request)
	if isInvalidToken(err) {
		s.transferToken.Lock()
		defer s.transferToken.Unlock()
		if s.transferToken.token == token {
			s.transferToken.expiresAt = time.Time{}
		}
	}
	return redirect, err
}

func (s *Service) getTransferToken(ctx context.Context) (string, error) {
	if _, usesKerberos := s.conf.client.kerberosHosts.Load(s.URL().Host); !usesKerberos {
		return "", nil
	}
	s.transferToken.Lock()
	defer s.transferToken.Unlock()
	if time.Now().Before(s.transferToken.expiresAt) {
		return s.transferToken.token, nil
	}
	token, err := s.fetchDelegationToken(ctx, nil)
	if err == nil {
		s.transferToken.token, s.transferToken.expiresAt = token, time.Now().Add(s.conf.getTokenLifetime()/2)
	}
	return token, err
}

// getTokenLifetime returns how long a token is valid without renewal.
func (c *Config) getTokenLifetime() time.Duration {
	lifetime := 24 * time.Hour
	for _, key := range []string{"dfs.namenode.delegation.token.renew-interval", "dfs.namenode.delegation.token.max-lifetime"} {
		millis, _ := strconv.ParseInt(c.Get(key), 10, 64)
		lifetime = min(lifetime, cmp.Or(time.Duration(millis)*time.Millisecond, lifetime))
	}
	return lifetime
}
