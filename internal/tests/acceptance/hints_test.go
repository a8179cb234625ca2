//go:build linux

package acceptance

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestARefusedTokenThatWeMadeUpIsOwnedUpTo(t *testing.T) {
	t.Parallel()
	mcpquake(t, 3, "run", append(words("--arms pooled --calls 1 --users 2"), stranger("http", "-token", "real")...)...).says("made that token up")
}

func TestARedirectThatEachCallPaysForIsNamed(t *testing.T) {
	t.Parallel()
	routes := http.NewServeMux()
	routes.Handle("/mcp", http.RedirectHandler("/mcp/", http.StatusTemporaryRedirect))
	routes.Handle("/mcp/", &server{stale: "404"})
	web := httptest.NewServer(routes)
	defer web.Close()
	mcpquake(t, 0, "run", words("--arms pooled --calls 1 --url "+web.URL+"/mcp")...).says("redirects each request", "307")
}
