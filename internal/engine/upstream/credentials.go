package upstream

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/targets/issuer"
)

// Credentials are one upstream's tokens. The runner hosts the token endpoint, so
// that it outlives a kill and --token-cmd runs outside the driver. A nil value has no tokens.
type Credentials struct {
	upstream int
	// Issuer is nil for a token that is fixed.
	Issuer   *issuer.Issuer
	madeUp   bool
	endpoint *http.Server
	tokenURL string
	serving  sync.WaitGroup

	// renewing makes the requests that met one lapsed token share one new one.
	renewing sync.Mutex

	mu     sync.Mutex
	grants []driver.Credential
}

func newCredentials(ctx context.Context, s *Server, users int, signingKey string) (*Credentials, error) {
	c := &Credentials{upstream: s.Index, grants: make([]driver.Credential, users)}
	switch {
	case signingKey != "":
		sign := issuer.Signer(signingKey)
		c.Issuer = issuer.New(sign)
		if s.FetchesTokens() {
			c.Issuer = issuer.New(func(ctx context.Context, user int) (string, error) {
				token, err := sign(ctx, user)
				s.set.Secrets.Add(token)
				return token, err
			})
			c.Issuer.ClientSecret = rand.Text()
		}
	case s.tokenSource() != nil:
		c.Issuer = issuer.New(s.tokenSource())
		// The drivers of two arms hold the same grant.
		c.Issuer.Shared = true
	case s.Spec.TokenEnv != "":
		return c.fixed(s)
	case s.needsMadeUpTokens():
		c.Issuer, c.madeUp = issuer.New(issuer.Signer(rand.Text())), true
	case len(c.grants) > 1 && !s.set.options.ForeignClient && !s.Stdio():
		return nil, scenario.Usagef("--users %d needs a token for each user, and the Authorization header gives one; use --token-cmd", len(c.grants))
	default:
		return nil, nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	c.tokenURL = "http://" + listener.Addr().String() + "/token"
	routes := http.NewServeMux()
	c.Issuer.Mount(routes)
	c.endpoint = &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
	c.serving.Go(func() { _ = c.endpoint.Serve(listener) })
	if s.Spec.ClientID != "" {
		// signIn makes the grants.
		return c, nil
	}
	for user := range c.grants {
		if _, err := c.Grant(ctx, user); err != nil {
			c.close()
			return nil, err
		}
	}
	return c, nil
}

func (c *Credentials) fixed(s *Server) (*Credentials, error) {
	if len(c.grants) > 1 {
		return nil, scenario.Usagef("--users %d needs a token for each user, and --token-env gives one; use --token-cmd", len(c.grants))
	}
	c.grants[0] = driver.Credential{Upstream: c.upstream, Access: strings.TrimSpace(os.Getenv(s.Spec.TokenEnv))}
	return c, nil
}

// needsMadeUpTokens is true if a server that asks for no token must still see
// users apart, or tokens change. Made-up ones mean nothing to it, and the tap enforces them.
func (s *Server) needsMadeUpTokens() bool {
	sc := s.set.Scenario
	if s.set.options.ForeignClient || slices.ContainsFunc(s.Spec.Headers, func(line string) bool {
		return strings.HasPrefix(strings.ToLower(line), "authorization")
	}) {
		return false
	}
	return s.Stdio() || sc.Users > 1 || slices.ContainsFunc(sc.Faults, func(f scenario.Fault) bool { return strings.HasSuffix(f.Kind, "-token") })
}

// tokenSource is how the user's own tokens are had anew, or nil.
func (s *Server) tokenSource() func(ctx context.Context, user int) (string, error) {
	switch {
	case s.Spec.TokenCmd != "":
		return s.tokenFromCommand
	case s.Spec.ClientID != "":
		return s.tokenFromIssuer
	}
	return nil
}

// tokenFromCommand gives the command the user's index as $1 and as MCPQUAKE_USER.
func (s *Server) tokenFromCommand(ctx context.Context, user int) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, s.set.Startup())
	defer cancel()
	index := strconv.Itoa(user)
	script := s.Spec.TokenCmd
	// A command that does not mention the index gets it as its last argument.
	if !strings.ContainsAny(script, "$|;&<>#\n") && !strings.Contains(script, "%MCPQUAKE_USER%") {
		script += ` "$1"`
		if name, _, _ := strings.Cut(script, " "); slices.Contains([]string{"echo", "cat", "printf", "type"}, name) {
			script = s.Spec.TokenCmd
		}
	}
	out, err := s.set.shellFor(ctx, index, script, s.Spec.Dir)
	token := strings.TrimSpace(out)
	switch {
	case errors.Is(err, errTimedOut):
		return "", fmt.Errorf("--token-cmd for user %d: %w; if it is just slow, raise --start-timeout", user, err)
	case err != nil && script != s.Spec.TokenCmd:
		return "", fmt.Errorf("--token-cmd for user %d: %w; it got the user's index as its last argument; end it with ; to pass none", user, err)
	case err != nil:
		return "", fmt.Errorf("--token-cmd for user %d: %w", user, err)
	case token == "" || strings.ContainsAny(token, "\r\n"):
		return "", fmt.Errorf("--token-cmd for user %d must print the token, and nothing else, on one line", user)
	}
	token = strings.TrimPrefix(token, "Bearer ")
	s.set.Secrets.Add(token)
	return token, nil
}

// Grant makes a user's first grant, or the next.
func (c *Credentials) Grant(ctx context.Context, user int) (driver.Credential, error) {
	g, err := c.Issuer.Grant(ctx, user)
	if err != nil {
		return driver.Credential{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.grants[user] = driver.Credential{Upstream: c.upstream, User: user, Grant: g.Number, Access: g.Access, Refresh: g.Refresh, TokenURL: c.tokenURL}
	return c.grants[user], nil
}

// Source is a user's tokens for a client in this process: the current one, or a new one in place of one that was refused.
func (c *Credentials) Source(user int) func(ctx context.Context, refused string) (string, error) {
	if user >= len(c.Current()) {
		return nil
	}
	current := func() string {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.grants[user].Access
	}
	return func(ctx context.Context, refused string) (string, error) {
		if refused == "" || !c.Renewable() || c.madeUp {
			return current(), nil
		}
		c.renewing.Lock()
		defer c.renewing.Unlock()
		if token := current(); token != refused {
			return token, nil
		}
		g, err := c.Issuer.Renew(ctx, user)
		if err != nil {
			return "", err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.grants[user].Access = g.Access
		return g.Access, nil
	}
}

// Current has each user's latest grant.
func (c *Credentials) Current() []driver.Credential {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.grants)
}

// Newest is the latest token of the nth user, wrapping round, also if a client has refreshed it; or "".
func (c *Credentials) Newest(n int) string {
	switch {
	case c == nil:
		return ""
	case c.Issuer == nil:
		return c.Current()[0].Access
	}
	return c.Issuer.Newest(n % len(c.grants))
}

// Renewable reports whether there is an Issuer.
func (c *Credentials) Renewable() bool { return c != nil && c.Issuer != nil }

// MadeUp reports whether the tokens are our own invention, which no server has issued.
func (c *Credentials) MadeUp() bool { return c != nil && c.madeUp }

// Identify tells the tap whose token it sees.
func (c *Credentials) Identify(token string) (user, grant int, refused bool) {
	user, grant, refused, _ = c.Issuer.Identify(token)
	return user, grant, refused
}

func (c *Credentials) close() {
	if c.Renewable() {
		_ = c.endpoint.Close()
		c.serving.Wait()
	}
}

// TokenNeverChanges reports a source of tokens that cannot give a token other than its last.
func (s *Server) TokenNeverChanges(ctx context.Context) bool {
	source := s.tokenSource()
	if source == nil {
		return false
	}
	again, err := source(ctx, 0)
	return err != nil || again == s.Credentials.Current()[0].Access
}
