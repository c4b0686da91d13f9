package hadoop

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"drey/internal/concurrent"
)

const (
	// failoverTimeout is how long a standby may take to become active.
	failoverTimeout      = 30 * time.Second
	failoverPollInterval = 250 * time.Millisecond
	maxResponseBytes     = 256 << 20
)

// Service is one of Hadoop's servers together with its standbys. It is safe for concurrent use.
type Service struct {
	name          string
	urls          []*url.URL
	conf          *Config
	activeIndex   atomic.Int64 // the index of the server that responded last
	transferToken cachedToken

	mayHaveObserver  bool
	lastActiveAt     sync.Map // host:port to time.Time
	observerLaggedAt atomic.Pointer[time.Time]
	// rpcAddresses maps the web address of each NameNode of a nameservice to its RPC address.
	rpcAddresses map[string]string
}

// Request is a call to a Service. It may be sent more than once.
type Request struct {
	// Method defaults to GET.
	Method string
	// Path is not percent-encoded.
	Path  string
	Query url.Values
	// JSON is the body, unless it is nil.
	JSON any
}

func (c *Config) newService(name string, protocol webProtocol, hosts []string) (*Service, error) {
	s := &Service{name: name, conf: c}
	for _, host := range hosts {
		address, err := url.Parse(protocol.scheme + "://" + host)
		if err != nil {
			return nil, fmt.Errorf("the %s's address is %q, which is not host:port; see %s", name, host, c.describeSource())
		}
		s.urls = append(s.urls, address)
	}
	return s, nil
}

// URL returns the address of the server that responded last.
func (s *Service) URL() *url.URL { return s.urls[s.activeIndex.Load()].JoinPath() }

// Name returns the server type, such as NameNode.
func (s *Service) Name() string { return s.name }

// ProbeRoles describes each server as active or standby. The error names those that are neither.
func (s *Service) ProbeRoles(ctx context.Context) ([]string, error) {
	probe := Request{Path: "/ws/v1/cluster/metrics"}
	if s.name == "NameNode" {
		probe = Request{Path: "/webhdfs/v1/", Query: url.Values{"op": {"GETFILESTATUS"}}}
	}
	var roles []string
	var errs []error
	for _, server := range s.urls {
		role := " is active"
		switch response, err := s.sendIfActive(ctx, server, probe); {
		case err == nil:
			response.Body.Close()
		case errors.Is(err, errStandby):
			role = " is on standby"
		default:
			role, errs = " does not respond", append(errs, err)
		}
		roles = append(roles, server.Host+role)
	}
	return roles, errors.Join(errs...)
}

// Call sends a request and decodes one field of the JSON response into target, or all of it if field is "".
func (s *Service) Call(ctx context.Context, request Request, field string, target any) error {
	response, err := s.Do(ctx, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return s.Decode(response, field, target)
}

// Decode reads a response as Call does. A response without the field, such as a proxy's page, is an error.
func (s *Service) Decode(response *http.Response, field string, target any) error {
	text, err := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes))
	if err != nil {
		return &UnreachableError{s.name, response.Request.URL.Host, err}
	}
	value := text
	if field != "" {
		var fields map[string]json.RawMessage
		_ = json.Unmarshal(text, &fields) // Invalid JSON has no fields.
		value = fields[field]
	}
	if json.Unmarshal(value, target) != nil {
		return s.newResponseError(response, text)
	}
	return nil
}

// Do sends a request to whichever server is active. It returns a success, or a NameNode's redirect to a DataNode.
func (s *Service) Do(ctx context.Context, request Request) (*http.Response, error) {
	for deadline := time.Now().Add(failoverTimeout); ; {
		var errs []error
		first := int(s.activeIndex.Load())
		for i := range s.urls {
			index := (first + i) % len(s.urls)
			response, err := s.sendIfActive(ctx, s.urls[index], request)
			if !isUnreachable(err) {
				s.activeIndex.Store(int64(index))
				return response, err
			}
			errs = append(errs, err)
		}
		err := errors.Join(errs...)
		isFailingOver := len(s.urls) > 1 && (errors.Is(err, errStandby) || errors.Is(err, errStarting))
		if !isFailingOver || time.Now().After(deadline) {
			return nil, err
		}
		if err := concurrent.Sleep(ctx, failoverPollInterval); err != nil {
			return nil, errors.Join(append(errs, err)...)
		}
	}
}

// sendToServer sends request to one server, and repeats it with a ticket if the server requires Kerberos.
func (s *Service) sendToServer(ctx context.Context, server *url.URL, request Request) (*http.Response, error) {
	_, usesKerberos := s.conf.client.kerberosHosts.Load(server.Host)
	httpRequest, err := request.buildHTTPRequest(ctx, *server, s.conf.User, usesKerberos)
	if err != nil {
		return nil, err
	}
	if usesKerberos && !request.Query.Has(tokenParameter) {
		authorization, err := s.conf.client.login.Negotiate(ctx, server.Hostname())
		if err != nil {
			return nil, wrapRequestError(s.name, server.Host, err)
		}
		httpRequest.Header.Set("Authorization", authorization)
	}
	response, err := s.sendRequest(s.name, httpRequest)
	if errors.Is(err, errKerberosRequired) && !usesKerberos {
		s.conf.client.kerberosHosts.Store(server.Host, true)
		return s.sendToServer(ctx, server, request)
	}
	return response, err
}

func (r Request) buildHTTPRequest(ctx context.Context, server url.URL, user string, usesKerberos bool) (*http.Request, error) {
	query := url.Values{}
	if maps.Copy(query, r.Query); !usesKerberos && !query.Has(tokenParameter) {
		query.Set("user.name", user)
	}
	server.Path, server.RawPath, server.RawQuery = r.Path, escapePath(r.Path), query.Encode()
	var body []byte
	if r.JSON != nil {
		var err error
		if body, err = json.Marshal(r.JSON); err != nil {
			return nil, err
		}
	}
	return newRequest(ctx, r.Method, server.String(), "application/json", bytes.NewReader(body))
}

func newRequest(ctx context.Context, method, address, contentType string, body io.Reader) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json, */*;q=0.5")
	request.Header.Set("Content-Type", contentType)
	request.Header.Set("X-XSRF-Header", "drey")
	return request, nil
}

// sendRequest sends every request to a Hadoop server, and turns an unsuccessful response into an error.
func (s *Service) sendRequest(server string, request *http.Request) (*http.Response, error) {
	response, err := s.conf.client.sendRequest(request)
	if err != nil {
		return nil, wrapRequestError(server, request.URL.Host, addPortHint(server, request.URL, err))
	}
	if err := s.checkResponse(server, response); err != nil {
		response.Body.Close()
		return nil, err
	}
	return response, nil
}

// escapePath also escapes + and ;, which some of Hadoop's servers would read as a space and a parameter.
func escapePath(path string) string {
	return strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(path))
}
