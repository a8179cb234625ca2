// Package signin finds out from a protected server how to get a token for it, and gets one.
package signin

import (
	"cmp"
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

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/mcpquake/mcpquake/internal/mcpwire"
)

const wellKnown = "/.well-known/oauth-protected-resource"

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
	return &http.Client{CheckRedirect: mcpwire.SameOrigin, Transport: &http.Transport{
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
	response, err := s.web().Do(request)
	if err != nil {
		return nil, err
	}
	// Only the headers matter, and the body may be a stream without end.
	_ = response.Body.Close()
	response.Body = http.NoBody
	return response, nil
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
	refusal, err := s.knock(ctx)
	if err != nil {
		return "", fmt.Errorf("cannot ask the server where its tokens come from: %w", err)
	}
	challenges, _ := oauthex.ParseWWWAuthenticate(refusal.Header.Values("WWW-Authenticate"))
	metadata, missing := s.metadata(ctx, param(challenges, "resource_metadata"))
	if metadata == nil {
		return "", fmt.Errorf("the secret was not sent: %w", missing)
	}
	issuer := metadata.AuthorizationServers[0]
	described, err := auth.GetAuthServerMetadata(ctx, issuer, s.web())
	if err != nil {
		return "", fmt.Errorf("the secret was not sent: %w", err)
	}
	// Where an issuer takes both ways to send a secret, a client may be registered for either: the library tries each.
	grant := clientcredentials.Config{ClientID: c.ID, ClientSecret: c.Secret, TokenURL: strings.TrimSuffix(issuer, "/") + "/token",
		Scopes:         strings.Fields(cmp.Or(c.Scope, param(challenges, "scope"), strings.Join(metadata.ScopesSupported, " "))),
		EndpointParams: url.Values{"resource": {metadata.Resource}}}
	if described != nil {
		grant.TokenURL, grant.AuthStyle = described.TokenEndpoint, styleOf(described.TokenEndpointAuthMethodsSupported)
	}
	token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, s.web()))
	if err != nil {
		return "", explain(err, missing)
	}
	return token.AccessToken, nil
}

func param(challenges []oauthex.Challenge, name string) (value string) {
	for _, c := range challenges {
		value = cmp.Or(value, c.Params[name])
	}
	return value
}

func styleOf(methods []string) oauth2.AuthStyle {
	switch basic, post := slices.Contains(methods, "client_secret_basic"), slices.Contains(methods, "client_secret_post"); {
	case basic && !post:
		return oauth2.AuthStyleInHeader
	case post && !basic:
		return oauth2.AuthStyleInParams
	}
	return oauth2.AuthStyleAutoDetect
}

// metadata is nil if the server has some that cannot be used, such as that of another resource.
// A server that has none is taken to issue its own tokens, and the error is then ErrNoMetadata.
func (s Server) metadata(ctx context.Context, named string) (*oauthex.ProtectedResourceMetadata, error) {
	resource, err := s.resource()
	if err != nil {
		return nil, err
	}
	origin := resource.Scheme + "://" + resource.Host
	var problems []string
	for _, place := range []struct{ url, resource string }{
		{named, resource.String()},
		{origin + wellKnown + strings.TrimSuffix(resource.EscapedPath(), "/"), resource.String()},
		{origin + wellKnown, origin},
	} {
		if place.url == "" {
			continue
		}
		found, err := oauthex.GetProtectedResourceMetadata(ctx, place.url, place.resource, s.web())
		if err == nil && len(found.AuthorizationServers) > 0 {
			return found, nil
		}
		problems = append(problems, cmp.Or(err, fmt.Errorf("%s names no authorization server", place.url)).Error())
	}
	if named != "" {
		problems = problems[:1]
	} else if errors.Is(s.MissingMetadata(ctx), ErrNoMetadata) {
		return &oauthex.ProtectedResourceMetadata{Resource: resource.String(), AuthorizationServers: []string{origin}}, ErrNoMetadata
	}
	return nil, fmt.Errorf("the server's resource metadata cannot be used: %s", strings.Join(problems, "; "))
}

func explain(err, missing error) error {
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The body of a refusal may be a whole page, or quote the request.
		err = fmt.Errorf("%s answered %s", refused.Response.Request.URL.Redacted(),
			strings.TrimSpace(strings.Join([]string{refused.Response.Status, refused.ErrorCode, refused.ErrorDescription}, " ")))
	}
	if missing != nil {
		err = fmt.Errorf("%w; %w", err, missing)
	}
	return fmt.Errorf("%w; if the provider needs more than an id and a secret, such as an audience or a signed assertion, use --token-cmd", err)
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
	if param(challenges, "resource_metadata") != "" {
		return nil
	}
	for _, path := range []string{wellKnown + strings.TrimSuffix(resource.Path, "/"), wellKnown} {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, resource.ResolveReference(&url.URL{Path: path}).String(), nil)
		if err != nil {
			return err
		}
		response, err := s.web().Do(request)
		if err != nil {
			return err
		}
		_ = response.Body.Close()
		if response.StatusCode >= http.StatusInternalServerError {
			return fmt.Errorf("%s answered %s", path, response.Status)
		} else if response.StatusCode < http.StatusBadRequest {
			return nil
		}
	}
	return ErrNoMetadata
}

// ErrNoMetadata is a server that does not say where its tokens come from.
var ErrNoMetadata = errors.New("the server names no resource_metadata in WWW-Authenticate, and serves none at /.well-known/oauth-protected-resource")
