// Package signin finds out from a protected server how to get a token for it, and gets one.
package signin

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth/extauth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
)

// Server is a protected MCP endpoint.
type Server struct {
	URL string
	// Header goes to the server alone, never to the issuer of its tokens.
	Header http.Header
	TLS    *tls.Config
	SSE    bool
}

// web has a dialer of its own, without which the library refuses the private addresses that staging servers have.
func (s Server) web() *http.Client {
	return &http.Client{Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: s.TLS.Clone(), DialContext: new(net.Dialer).DialContext, DisableKeepAlives: true}}
}

// knock sends a request without a token, which opens no session.
func (s Server) knock(ctx context.Context) (*http.Response, error) {
	method, body := http.MethodPost, `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	if s.SSE {
		method, body = http.MethodGet, ""
	}
	request, err := http.NewRequestWithContext(ctx, method, s.URL, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, s.Header)
	request.Host = s.Header.Get("Host")
	request.Header.Del("Authorization")
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	web := s.web()
	web.CheckRedirect = SameOrigin
	response, err := web.Do(request)
	if err != nil {
		return nil, err
	}
	// Only the headers matter, and the body may be a stream without end.
	_ = response.Body.Close()
	response.Body = http.NoBody
	return response, nil
}

// SameOrigin keeps a credential from following a redirect elsewhere.
func SameOrigin(next *http.Request, via []*http.Request) error {
	if first := via[0].URL; len(via) > 5 || next.URL.Host != first.Host || next.URL.Scheme != first.Scheme {
		return http.ErrUseLastResponse
	}
	return nil
}

// resource is the URL as metadata names it: without credentials or a query.
func (s Server) resource() (*url.URL, error) {
	u, err := url.Parse(s.URL)
	if err != nil {
		return nil, err
	}
	u.User, u.RawQuery, u.Fragment = nil, "", ""
	return u, nil
}

// Client is an OAuth client that acts for itself.
type Client struct {
	ID, Secret string
	// Scope, if set, replaces what the server asks for.
	Scope string
}

// Token gets a new access token by the client-credentials grant.
func (c Client) Token(ctx context.Context, s Server) (string, error) {
	resource, err := s.resource()
	if err != nil {
		return "", err
	}
	handler, err := extauth.NewClientCredentialsHandler(&extauth.ClientCredentialsHandlerConfig{HTTPClient: s.web(),
		Credentials: &oauthex.ClientCredentials{ClientID: c.ID, ClientSecretAuth: &oauthex.ClientSecretAuth{ClientSecret: c.Secret}}})
	if err != nil {
		return "", err
	}
	refusal, err := s.knock(ctx)
	if err != nil {
		return "", fmt.Errorf("cannot ask the server where its tokens come from: %w", err)
	}
	if c.Scope != "" {
		// The library takes the scope of the first challenge that has one.
		refusal.Header["Www-Authenticate"] = slices.Insert(refusal.Header["Www-Authenticate"], 0, fmt.Sprintf("Bearer scope=%q", c.Scope))
	}
	if err := handler.Authorize(ctx, &http.Request{URL: resource}, refusal); err != nil {
		return "", explain(err, s.MissingMetadata(ctx))
	}
	source, err := handler.TokenSource(ctx)
	if err != nil {
		return "", err
	}
	token, err := source.Token()
	if err != nil {
		return "", err
	}
	return token.AccessToken, nil
}

func explain(err, missing error) error {
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The body of a refusal may be a whole page, or quote the request.
		err = fmt.Errorf("%s answered %s", refused.Response.Request.URL.Redacted(),
			strings.TrimSpace(strings.Join([]string{refused.Response.Status, refused.ErrorCode, refused.ErrorDescription}, " ")))
	}
	if missing != nil {
		return fmt.Errorf("%w; %w", err, missing)
	}
	return err
}

// MissingMetadata says why a client could not find the server's protected resource
// metadata (RFC 9728), and is nil if it could.
func (s Server) MissingMetadata(ctx context.Context) error {
	resource, err := s.resource()
	if err != nil {
		return err
	}
	refusal, err := s.knock(ctx)
	if err != nil {
		return err
	}
	challenges, _ := oauthex.ParseWWWAuthenticate(refusal.Header.Values("WWW-Authenticate"))
	// Where that leads is the server's own affair, and may be another host.
	if slices.ContainsFunc(challenges, func(c oauthex.Challenge) bool { return c.Params["resource_metadata"] != "" }) {
		return nil
	}
	const wellKnown = "/.well-known/oauth-protected-resource"
	web := s.web()
	web.CheckRedirect = SameOrigin
	for _, path := range []string{wellKnown + strings.TrimSuffix(resource.Path, "/"), wellKnown} {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, resource.ResolveReference(&url.URL{Path: path}).String(), nil)
		if err != nil {
			return err
		}
		response, err := web.Do(request)
		if err != nil {
			return err
		}
		_ = response.Body.Close()
		if response.StatusCode < http.StatusBadRequest {
			return nil
		}
	}
	return ErrNoMetadata
}

// ErrNoMetadata is a server that does not say where its tokens come from.
var ErrNoMetadata = errors.New("the server names no resource_metadata in WWW-Authenticate, and serves none at /.well-known/oauth-protected-resource")
