package pool

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"

	"github.com/mcpquake/mcpquake/pool/internal/retry"
	"github.com/mcpquake/mcpquake/pool/internal/wire"
)

// credential is one identity of one user: a fixed token, a source of tokens, or
// nothing. It implements wire.Auth.
type credential struct {
	fixed     *wire.Token
	sourced   *retry.Cell[wire.Token]
	err       error                     // why it cannot be used
	recent    atomic.Pointer[[2]string] // the last values from the source, to keep out of errors
	successor atomic.Pointer[credential]
}

var (
	anonymous = &credential{}
	revoked   = &credential{err: ErrRevoked}

	errBadToken = errors.New("the token has a character that HTTP forbids")
)

func fixedCredential(token string) *credential {
	if token = strings.TrimSpace(token); token == "" {
		return anonymous
	}
	if !httpguts.ValidHeaderFieldValue(token) {
		return &credential{err: errBadToken}
	}
	return &credential{fixed: &wire.Token{Header: "Bearer " + token}}
}

func (p *Pool) sourcedCredential(src oauth2.TokenSource) *credential {
	if src == nil {
		return anonymous
	}
	c := &credential{}
	c.recent.Store(new([2]string))
	c.sourced = &retry.Cell[wire.Token]{Go: p.running.Go, Life: p.hurry, Make: func() (*wire.Token, error) {
		token, err := fetchToken(p.hurry, src)
		if err != nil {
			return nil, fmt.Errorf("the token source failed: %w", err)
		}
		c.recent.Store(&[2]string{token.Header, c.recent.Load()[0]})
		return token, nil
	}}
	return c
}

// fetchToken stops waiting when ctx ends, since a source cannot be interrupted.
func fetchToken(ctx context.Context, src oauth2.TokenSource) (*wire.Token, error) {
	var got *oauth2.Token
	done := make(chan error, 1)
	go func() {
		var err error
		got, err = src.Token()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case err := <-done:
		if err != nil {
			return nil, err
		}
	}
	if got == nil || strings.TrimSpace(got.AccessToken) == "" {
		return nil, errors.New("it returned no token")
	}
	token := &wire.Token{Header: got.Type() + " " + strings.TrimSpace(got.AccessToken)}
	if !httpguts.ValidHeaderFieldValue(token.Header) {
		return nil, errBadToken
	}
	// A token that is born expired points to a wrong clock: let the server judge it.
	if life := time.Until(got.Expiry); life > 0 {
		token.Renewal = got.Expiry.Add(-min(life/10, 10*time.Second))
	}
	return token, nil
}

func (c *credential) same(other *credential) bool {
	return c == other || c.fixed != nil && other.fixed != nil && c.fixed.Header == other.fixed.Header
}

func (c *credential) Token(ctx context.Context) (*wire.Token, error) {
	if c.sourced == nil {
		return c.fixed, c.err
	}
	if token := c.sourced.Peek(); token != nil {
		if token.Renewal.IsZero() || time.Until(token.Renewal) > 0 {
			return token, nil
		}
		c.sourced.Drop(token)
	}
	return c.sourced.Get(ctx)
}

func (c *credential) Refused(token *wire.Token) {
	if c.sourced != nil {
		c.sourced.Drop(token)
	}
}

func (c *credential) Successor() wire.Auth {
	if next := c.successor.Load(); next != nil {
		return next
	}
	return nil
}

func (c *credential) secrets() []string {
	if c.fixed != nil {
		return []string{c.fixed.Header}
	} else if c.sourced != nil {
		return c.recent.Load()[:]
	}
	return nil
}
