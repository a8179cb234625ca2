package pool

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"

	"github.com/mcpquake/mcpquake/pool/internal/httpx"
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

	errBadToken = errors.New("the token has a character that HTTP forbids")
)

func fixedCredential(token string) *credential {
	if token = strings.TrimSpace(token); token == "" {
		return anonymous
	}
	if !httpx.ValidValue(token) {
		return &credential{err: errBadToken}
	}
	return &credential{fixed: &wire.Token{Header: "Bearer " + token}}
}

func (p *Pool) sourcedCredential(who Peer, src oauth2.TokenSource) *credential {
	if src == nil {
		return anonymous
	}
	c := &credential{}
	c.recent.Store(new([2]string))
	source := &source{TokenSource: src}
	c.sourced = &retry.Cell[wire.Token]{Go: p.running.Go, Life: p.cleanup, Make: func() (*wire.Token, error) {
		token, err := source.fetch(p.cleanup, p.opts.HandshakeTimeout)
		if err != nil {
			p.tokenFailed(who, wire.Redact(err.Error(), c.secrets()))
			return nil, fmt.Errorf("the token source failed: %w", err)
		}
		c.recent.Store(&[2]string{token.Header, c.recent.Load()[0]})
		return token, nil
	}}
	return c
}

func (p *Pool) tokenFailed(who Peer, why string) {
	p.mu.RLock()
	up := p.servers[who.Server]
	p.mu.RUnlock()
	if up != nil {
		p.emit(up.figures, Event{Kind: EventTokenFailed, Peer: who, Detail: why})
	}
}

// source makes one call of Token at a time. Its fetches never overlap.
type source struct {
	oauth2.TokenSource
	pending chan error // of a call that has not been heard from
	got     *oauth2.Token
}

// fetch can only stop waiting, since a source cannot be interrupted. The next fetch waits for the same call.
func (s *source) fetch(ctx context.Context, limit time.Duration) (*wire.Token, error) {
	if s.pending == nil {
		done := make(chan error, 1)
		s.pending = done
		go func() {
			done <- guarded(func() (err error) {
				s.got, err = s.Token()
				return err
			})
		}()
	}
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-time.After(limit):
		return nil, fmt.Errorf("it gave no token within %s", limit)
	case err := <-s.pending:
		s.pending = nil
		if err != nil {
			return nil, err
		}
	}
	got := s.got
	if got == nil || strings.TrimSpace(got.AccessToken) == "" {
		return nil, errors.New("it returned no token")
	}
	token := &wire.Token{Header: got.Type() + " " + strings.TrimSpace(got.AccessToken)}
	if !httpx.ValidValue(token.Header) {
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
