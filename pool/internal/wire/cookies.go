package wire

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"

	"github.com/mcpquake/mcpquake/pool/internal/httpx"
)

// keepCookies puts a response's cookies in the session's jar, which the first of them makes.
func (l *link) keepCookies(target string, resp httpx.Response) {
	lines := resp.Values("Set-Cookie")
	if len(lines) == 0 {
		return
	}
	if l.jar.Load() == nil {
		jar, _ := cookiejar.New(nil) // it never fails, and one origin needs no list of public suffixes
		l.jar.CompareAndSwap(nil, jar)
	}
	l.jar.Load().SetCookies(l.cookieURL(target), (&http.Response{Header: http.Header{"Set-Cookie": lines}}).Cookies())
}

// cookies returns the Cookie header for a request, or nothing.
func (l *link) cookies(target string) string {
	header := l.header.Cookie
	if jar := l.jar.Load(); jar != nil {
		for _, cookie := range jar.Cookies(l.cookieURL(target)) {
			header = joinCookies(header, cookie.String())
		}
	}
	return header
}

// cookieURL is the URL as the server knows it.
func (l *link) cookieURL(target string) *url.URL {
	path, _, _ := strings.Cut(target, "?")
	return &url.URL{Scheme: l.endpoint.url.Scheme, Host: l.endpoint.header.Host, Path: path}
}

func joinCookies(header, more string) string {
	if header == "" {
		return more
	}
	return header + "; " + more
}

func cookieValues(header string) (values []string) {
	for pair := range strings.SplitSeq(header, ";") {
		values = append(values, strings.TrimSpace(pair[strings.IndexByte(pair, '=')+1:]))
	}
	return values
}
