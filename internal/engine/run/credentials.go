package run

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

// credentials are one upstream's tokens. The runner hosts the token endpoint, so
// that it outlives a kill and --token-cmd runs outside the driver. A nil value has no tokens.
type credentials struct {
	upstream int
	// issuer is nil for a token that is fixed.
	issuer   *issuer.Issuer
	endpoint *http.Server
	tokenURL string
	serving  sync.WaitGroup

	mu     sync.Mutex
	grants []driver.Credential
}

func newCredentials(ctx context.Context, u *upstream, signingKey string) (*credentials, error) {
	c := &credentials{upstream: u.index, grants: make([]driver.Credential, u.site.users())}
	if u.site.sc.Audit != nil {
		c.grants = c.grants[:1]
	}
	switch {
	case signingKey != "":
		c.issuer = issuer.New(issuer.Signer(signingKey))
	case u.TokenCmd != "":
		c.issuer = issuer.New(u.tokenFromCommand)
		// The drivers of two arms hold the same grant.
		c.issuer.Shared = true
	case u.TokenEnv != "":
		return c.fixed(u)
	case u.needsMadeUpTokens():
		c.issuer = issuer.New(issuer.Signer(rand.Text()))
	case len(c.grants) > 1 && u.site.sc.Verb != "audit" && !u.stdio():
		return nil, usage("--users %d needs a token for each user, and the Authorization header gives one; use --token-cmd", len(c.grants))
	default:
		return nil, nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	c.tokenURL = "http://" + listener.Addr().String() + "/token"
	c.endpoint = &http.Server{Handler: c.issuer, ReadHeaderTimeout: time.Minute}
	c.serving.Go(func() { _ = c.endpoint.Serve(listener) })
	for user := range c.grants {
		if _, err := c.grant(ctx, user); err != nil {
			c.close()
			return nil, err
		}
	}
	return c, nil
}

func (c *credentials) fixed(u *upstream) (*credentials, error) {
	if len(c.grants) > 1 {
		return nil, usage("--users %d needs a token for each user, and --token-env gives one; use --token-cmd", len(c.grants))
	}
	c.grants[0] = driver.Credential{Upstream: c.upstream, Access: strings.TrimSpace(os.Getenv(u.TokenEnv))}
	return c, nil
}

// needsMadeUpTokens is true if a server that asks for no token must still see
// users apart, or tokens change. Made-up ones mean nothing to it, and the tap enforces them.
func (u *upstream) needsMadeUpTokens() bool {
	sc := u.site.sc
	if sc.Verb == "audit" || slices.ContainsFunc(u.Headers, func(line string) bool {
		return strings.HasPrefix(strings.ToLower(line), "authorization")
	}) {
		return false
	}
	return u.stdio() || sc.Users > 1 || slices.ContainsFunc(sc.Faults, func(f scenario.Fault) bool { return strings.HasSuffix(f.Kind, "-token") })
}

// tokenFromCommand gives the command the user's index as $1 and as MCPQUAKE_USER.
func (u *upstream) tokenFromCommand(ctx context.Context, user int) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, u.site.startup())
	defer cancel()
	index := strconv.Itoa(user)
	script := u.TokenCmd
	// A command that does not mention the index gets it as its last argument.
	if !strings.ContainsAny(script, "$|;&<>#\n") {
		script += ` "$1"`
		if name, _, _ := strings.Cut(script, " "); slices.Contains([]string{"echo", "cat", "printf"}, name) {
			script = u.TokenCmd
		}
	}
	out, err := runShell(ctx, script, u.Dir, []string{"MCPQUAKE_USER=" + index}, index)
	token := strings.TrimSpace(out)
	switch {
	case err != nil && script != u.TokenCmd:
		return "", fmt.Errorf("--token-cmd for user %d: %w; it got the user's index as its last argument; end it with ; to pass none", user, err)
	case err != nil:
		return "", fmt.Errorf("--token-cmd for user %d: %w", user, err)
	case token == "" || strings.ContainsAny(token, "\r\n"):
		return "", fmt.Errorf("--token-cmd for user %d must print the token, and nothing else, on one line", user)
	}
	token = strings.TrimPrefix(token, "Bearer ")
	u.site.secrets.Add(token)
	return token, nil
}

// grant makes a user's first grant, or the next.
func (c *credentials) grant(ctx context.Context, user int) (driver.Credential, error) {
	g, err := c.issuer.Grant(ctx, user)
	if err != nil {
		return driver.Credential{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.grants[user] = driver.Credential{Upstream: c.upstream, User: user, Grant: g.Number, Access: g.Access, Refresh: g.Refresh, TokenURL: c.tokenURL}
	return c.grants[user], nil
}

func (c *credentials) current() []driver.Credential {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.grants)
}

func (c *credentials) renewable() bool { return c != nil && c.issuer != nil }

func (c *credentials) identify(token string) (user, grant int, refused bool) {
	user, grant, refused, _ = c.issuer.Identify(token)
	return user, grant, refused
}

func (c *credentials) close() {
	if c.renewable() {
		_ = c.endpoint.Close()
		c.serving.Wait()
	}
}

func unchanged(err error) bool { return errors.Is(err, issuer.ErrUnchanged) }
