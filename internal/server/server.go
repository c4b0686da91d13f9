// Package server exposes a supervisor through a web page, a JSON API and Prometheus metrics.
package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"drey/internal/project"
	"drey/internal/server/access"
	"drey/internal/server/web"
	"drey/internal/spec"
)

// Trusted types enforce that the page never parses text as HTML.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

const (
	readTimeout = 10 * time.Second
	idleTimeout = 2 * time.Minute
)

// Server serves one or more projects. The first is the default of the API.
type Server struct {
	Projects     []Project
	AllowedHosts access.AllowedHosts
	// SignIn is nil without OpenID Connect.
	SignIn *access.SignIn

	logs logCache
}

// Run runs the supervisors and serves HTTP until ctx is done.
func (s *Server) Run(ctx context.Context, listener net.Listener) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	httpServer := &http.Server{
		Handler: s.newHandler(s.listRoutes()), ReadHeaderTimeout: readTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError), // Otherwise every port scan would be logged.
	}
	serveErr := make(chan error, 1)
	go func() {
		serveErr <- httpServer.Serve(listener)
		stop()
	}()
	var supervisors sync.WaitGroup
	for _, p := range s.Projects {
		supervisors.Go(func() { p.Run(ctx) })
	}
	supervisors.Wait()
	closeErr := httpServer.Close()
	if err := <-serveErr; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return closeErr
}

// newHandler serves the page's static files without a token, and every route through authorize.
func (s *Server) newHandler(routes []route) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{file...}", web.Handler())
	for _, route := range routes {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, httpRequest *http.Request) {
			var value any
			r, err := s.authorize(httpRequest, route)
			if err == nil {
				value, err = route.handle(r)
			}
			if families, isMetrics := value.(metricFamilies); isMetrics {
				promhttp.HandlerFor(families, promhttp.HandlerOpts{DisableCompression: true}).ServeHTTP(w, httpRequest)
				return
			}
			s.writeResponse(w, value, err)
		})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		if err := s.AllowedHosts.CheckRequest(r); err != nil {
			s.writeResponse(w, nil, statusError{err, http.StatusForbidden})
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// handler returns the value of a JSON response. It has no ResponseWriter, so it cannot bypass writeResponse.
type handler func(request) (any, error)

type route struct {
	pattern string
	scope   scope
	role    spec.Role
	handle  handler
}

// statusError is an error with its own HTTP status.
type statusError struct {
	error
	status int
}

func newStatusError(status int, format string, args ...any) error {
	return statusError{fmt.Errorf(format, args...), status}
}

func getHTTPStatus(err error) int {
	switch explicit, hasStatus := errors.AsType[statusError](err); {
	case err == nil:
		return http.StatusOK
	case hasStatus:
		return explicit.status
	case project.IsUnreachable(err):
		return http.StatusServiceUnavailable
	case errors.Is(err, project.ErrUsage):
		return http.StatusBadRequest
	case errors.Is(err, project.ErrRejected):
		return http.StatusConflict
	}
	return http.StatusUnprocessableEntity
}

// writeResponse redacts and writes every JSON response: err if it is set, otherwise value.
func (s *Server) writeResponse(w http.ResponseWriter, value any, err error) {
	if err != nil {
		value = map[string]any{"error": err.Error()}
	}
	if exempt, isExempt := value.(unredacted); isExempt {
		value = exempt.value
	} else {
		value = s.Projects[0].Project().Secrets.Value(value) // All projects share the set.
	}
	w.Header().Set("Content-Type", "application/json")
	if getHTTPStatus(err) == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.WriteHeader(getHTTPStatus(err))
	_ = json.NewEncoder(w).Encode(value) // The client may have disconnected.
}
