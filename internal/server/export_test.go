package server

import (
	"net/http"

	"drey/internal/spec"
)

// NewHandlerWithRoute returns a handler with a route that the server itself does not have.
func (s *Server) NewHandlerWithRoute(pattern string, handle func(*http.Request) (any, error)) http.Handler {
	return s.newHandler([]route{{pattern, public, spec.NoRole, func(r request) (any, error) { return handle(r.Request) }}})
}

// ListRoutePatterns returns the method and the path of every route.
func ListRoutePatterns() (patterns []string) {
	for _, route := range (&Server{}).listRoutes() {
		patterns = append(patterns, route.pattern)
	}
	return patterns
}
