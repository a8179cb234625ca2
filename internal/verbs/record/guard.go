package record

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// refusal keeps the user's credentials, which the proxy adds, from a web page and from the server's other routes.
// It returns 0 for a request to pass on.
func (p *proxy) refusal(r *http.Request) (status int, why string) {
	// A page that rebinds its own name to this machine still sends that name. It cannot rebind an address.
	host := (&url.URL{Host: r.Host}).Hostname()
	if _, err := netip.ParseAddr(host); err != nil && !isLocal(host) && !strings.EqualFold(host, p.listenHost) {
		return http.StatusForbidden, "the Host header names another machine; use this one's address, or the name given to --listen"
	}
	if written := r.Header.Get("Origin"); written != "" {
		if origin, err := url.Parse(written); err != nil || !isLocal(origin.Hostname()) {
			return http.StatusForbidden, "the request comes from a page that is not on this machine"
		}
	}
	p.finding.Lock()
	defer p.finding.Unlock()
	if !p.paths[r.URL.Path] {
		return http.StatusNotFound, "only the server's MCP endpoint is passed on"
	}
	return 0, ""
}

func isLocal(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")
}

// allow opens a path that the server has named.
func (p *proxy) allow(path string) {
	p.finding.Lock()
	defer p.finding.Unlock()
	p.paths[path] = true
}
