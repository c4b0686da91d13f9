package hadoop

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"drey/internal/access"
	"drey/internal/storage"
)

var (
	errStandby  = errors.New("it is a standby")
	errStarting = errors.New("it is starting")
)

// UnreachableError means that a server did not respond or is a standby, so the request's result is unknown.
type UnreachableError struct {
	Server, Address string
	Cause           error
}

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("cannot reach the %s at %s: %v", e.Server, e.Address, e.Cause)
}

// Unwrap makes the error match storage.ErrUnreachable.
func (e *UnreachableError) Unwrap() []error { return []error{storage.ErrUnreachable, e.Cause} }

func isUnreachable(err error) bool {
	_, ok := errors.AsType[*UnreachableError](err)
	return ok
}

// addPortHint explains a failed connection to a NameNode's default web port, which drey assumes if none is configured.
func addPortHint(server string, address *url.URL, err error) error {
	protocol, otherPorts := httpProtocol, "50070 on Hadoop 2, 50071 on a federation router"
	if address.Scheme == httpsProtocol.scheme {
		protocol, otherPorts = httpsProtocol, "50470 on Hadoop 2, 50072 on a federation router"
	}
	dial, ok := errors.AsType[*net.OpError](err)
	isDialError := ok && dial.Op == "dial"
	if !isDialError || server != "NameNode" || address.Port() != protocol.nameNodePort {
		return err
	}
	return fmt.Errorf("%w; if its web port is not %s (the default is %s), set %s in hdfs-site.xml",
		err, protocol.nameNodePort, otherPorts, protocol.nameNodeKey)
}

// wrapRequestError adds the server to err, and marks it as unreachable unless access was denied.
func wrapRequestError(server, address string, err error) error {
	if errors.Is(err, access.ErrDenied) {
		return fmt.Errorf("the %s at %s: %w", server, address, err)
	}
	return &UnreachableError{server, address, err}
}

// RemoteError is an exception that an active Hadoop server has returned.
type RemoteError struct {
	Status int `json:"-"`
	// Exception is the name of a Java class, without its package.
	Exception string `json:"exception"`
	Message   string `json:"message"`
}

func (e *RemoteError) Error() string { return e.Message }

// IsNotFound reports whether a Hadoop server reported that the resource does not exist. A proxy's 404 does not count.
func IsNotFound(err error) bool {
	remote, isRemote := errors.AsType[*RemoteError](err)
	if !isRemote || remote.Status != http.StatusNotFound {
		return false
	}
	isUnknownEndpoint := remote.Message == "" || strings.Contains(remote.Message, "for uri:")
	return !isUnknownEndpoint && (remote.Exception == "NotFoundException" || remote.Exception == "FileNotFoundException")
}

// checkResponse turns every response but a success, or a redirect to a DataNode, into an error.
func (s *Service) checkResponse(server string, response *http.Response) error {
	status, address := response.StatusCode, response.Request.URL.Host
	switch {
	case status == http.StatusTemporaryRedirect && server == "NameNode":
		return nil
	case server == "ResourceManager" && (status == http.StatusTemporaryRedirect || response.Header.Get("Refresh") != ""):
		return &UnreachableError{server, address, errStandby}
	case status/100 == 2:
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // A partial body suffices for a message.
	if err := s.checkAuthentication(response, string(text)); err != nil {
		return wrapRequestError(server, address, err)
	}
	var decoded struct{ RemoteException *RemoteError }
	if json.Unmarshal(text, &decoded) != nil || decoded.RemoteException == nil {
		if status > http.StatusInternalServerError {
			return &UnreachableError{server, address, errors.New(response.Status)}
		}
		return s.newResponseError(response, text)
	}
	remote := decoded.RemoteException
	remote.Status = status
	remote.Message, _, _ = strings.Cut(remote.Message, "\n\tat ")
	switch {
	case remote.isOrWraps("StandbyException") || remote.isOrWraps("ObserverRetryOnActiveException"):
		return &UnreachableError{server, address, errStandby}
	case remote.isOrWraps("RetriableException"):
		return &UnreachableError{server, address, fmt.Errorf("%w: %s", errStarting, remote.Message)}
	}
	return remote
}

// ResponseError is a response that is not in the format of Hadoop's APIs.
type ResponseError struct {
	Server, Address string
	Status          int
	Text            string
}

func (e *ResponseError) Error() string {
	return fmt.Sprintf("%s did not respond like a %s: %d %.200q", e.Address, e.Server, e.Status, e.Text)
}

func (s *Service) newResponseError(response *http.Response, text []byte) error {
	return &ResponseError{s.name, response.Request.URL.Host, response.StatusCode, strings.TrimSpace(string(text))}
}

// isInvalidToken matches a token that has expired, or that a NameNode no longer knows.
func isInvalidToken(err error) bool {
	remote, ok := errors.AsType[*RemoteError](err)
	return ok && remote.isOrWraps("InvalidToken")
}

// isOrWraps also finds the exceptions that a NameNode reports inside a SecurityException, when it checks a token.
func (e *RemoteError) isOrWraps(exception string) bool {
	return e.Exception == exception || e.Exception == "SecurityException" && strings.Contains(e.Message, exception)
}
