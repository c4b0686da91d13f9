package hadoop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"drey/internal/lazyregexp"
)

// activeStateTTL is how long a NameNode counts as active after it has reported so. To become an observer it must be
// restarted, or be transitioned twice by an administrator.
const activeStateTTL = time.Second

var errObserver = fmt.Errorf("%w or an observer, whose data may be stale", errStandby)

// A DataNode presents a transfer's token to the first NameNode that accepts reads. An observer that has not received the token
// yet rejects it, and the DataNode then tries no other.
var errObserverLags = errors.New("an observer NameNode has not received drey's delegation token yet; repeat the command")

// observerBypassTTL is how long after such a rejection transfers name the active NameNode, and so cannot follow a failover.
const observerBypassTTL = time.Minute

// bypassLaggingObserver replaces the nameservice in a DataNode's location with the NameNode whose web address is activeHost.
func (s *Service) bypassLaggingObserver(location *url.URL, activeHost string) {
	laggedAt, address := s.observerLaggedAt.Load(), s.rpcAddresses[activeHost]
	if laggedAt != nil && time.Since(*laggedAt) < observerBypassTTL && address != "" {
		location.RawQuery = nameNodeParameterPattern().ReplaceAllLiteralString(location.RawQuery, "&namenoderpcaddress="+url.QueryEscape(address))
	}
}

var nameNodeParameterPattern = lazyregexp.New(`&namenoderpcaddress=[^&]*`)

// sendIfActive is sendToServer, but discards the response to a read unless the server is active. An observer NameNode, and
// a standby with dfs.ha.allow.stale.reads, serve WebHDFS reads from an outdated namespace. Both reject writes.
func (s *Service) sendIfActive(ctx context.Context, server *url.URL, request Request) (*http.Response, error) {
	isRead := cmp.Or(request.Method, http.MethodGet) == http.MethodGet
	if !s.mayHaveObserver || !isRead {
		return s.sendToServer(ctx, server, request)
	}
	checkCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	checkResult := make(chan error, 1)
	go func() { checkResult <- s.checkActive(checkCtx, server) }()
	response, err := s.sendToServer(ctx, server, request)
	if isUnreachable(err) {
		return nil, err
	}
	if checkErr := <-checkResult; checkErr != nil {
		if err == nil {
			response.Body.Close()
		}
		return nil, checkErr
	}
	return response, err
}

// checkActive returns an UnreachableError if a NameNode is not active. A server without /isActive, such as Hadoop 2's, passes.
func (s *Service) checkActive(ctx context.Context, server *url.URL) error {
	if checkedAt, ok := s.lastActiveAt.Load(server.Host); ok && time.Since(checkedAt.(time.Time)) < activeStateTTL {
		return nil
	}
	startedAt := time.Now()
	response, err := s.sendToServer(ctx, server, Request{Path: "/isActive"})
	switch responseErr, isResponseErr := errors.AsType[*ResponseError](err); {
	case isResponseErr && responseErr.Status == http.StatusMethodNotAllowed:
		return &UnreachableError{s.name, server.Host, errObserver}
	case isUnreachable(err):
		return err
	case err == nil:
		response.Body.Close()
	}
	s.lastActiveAt.Store(server.Host, startedAt)
	return nil
}
