package access

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// AllowedHosts are the host names under which users reach the server, in addition to localhost and IP addresses.
// As in a certificate, a leading * stands for one label.
type AllowedHosts []string

// CheckRequest rejects cross-origin requests, and unknown Host headers, which may come from DNS rebinding.
func (h AllowedHosts) CheckRequest(r *http.Request) error {
	host := (&url.URL{Host: r.Host}).Hostname()
	if _, parseErr := netip.ParseAddr(host); parseErr != nil && !strings.EqualFold(host, "localhost") && !h.contains(host) {
		return fmt.Errorf("the Host header %q is not allowed; start drey serve with --host NAME to allow it", host)
	}
	origin := r.Header.Get("Origin")
	if origin == "" {
		return nil
	}
	if page, err := url.Parse(origin); err == nil && strings.EqualFold(page.Host, r.Host) {
		return nil
	}
	return fmt.Errorf("the Origin header %q does not match the Host header %q; a proxy must forward the Host header", origin, r.Host)
}

func (h AllowedHosts) contains(host string) bool {
	_, domain, _ := strings.Cut(host, ".")
	return host != "" && slices.ContainsFunc(h, func(name string) bool { return strings.EqualFold(name, host) || strings.EqualFold(name, "*."+domain) })
}
