// Package issuer is an OAuth authorization server held in memory. It grants,
// rotates, expires and revokes the tokens of numbered users, and can say whose
// token a request carries.
package issuer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"
)

// remembered is how many grants, and how many access tokens, are kept for each
// user. Older tokens are unknown, and older grants cannot be refreshed.
const remembered = 256

// ErrUnchanged means that a rotation was given the user's current token again.
var ErrUnchanged = errors.New("the token did not change")

// A Grant is one generation of a user's credentials. A refresh changes its
// tokens; only a rotation changes its Number.
type Grant struct {
	User, Number    int
	Access, Refresh string
}

// An Issuer is safe for concurrent use.
type Issuer struct {
	// OnRefresh, if set before the Issuer serves, hears of every refresh request
	// that names a grant, whether it is honoured or not.
	OnRefresh func(user, grant int)
	// Shared lets a refresh token work more than once, for a grant that several clients hold.
	Shared bool
	// ClientSecret, if set, lets a client that knows it get the tokens of the user whom its ClientID names.
	ClientSecret string
	// Lifetime, in whole seconds, is how long an access token works. With 0 it works until it is expired.
	Lifetime time.Duration

	mint   func(ctx context.Context, user int) (string, error)
	secret string // signs refresh tokens, so that spent ones need no memory

	mu     sync.RWMutex // never held while minting
	users  map[int]*account
	tokens map[string]*accessToken
}

type account struct {
	current *grantState
	grants  map[int]*grantState
	tokens  []string // oldest first
}

type grantState struct {
	user, number int
	access       string // the newest
	refreshes    int    // the serial number of the one refresh token that works
	refused      bool
}

type accessToken struct {
	grant   *grantState
	expired bool
	issued  time.Time
}

// New returns an Issuer whose access tokens come from mint.
func New(mint func(ctx context.Context, user int) (string, error)) *Issuer {
	return &Issuer{mint: mint, secret: rand.Text(), users: map[int]*account{}, tokens: map[string]*accessToken{}}
}

// Grant makes a user's first grant, and after that a rotation. The earlier grant
// works until it is retired.
func (i *Issuer) Grant(ctx context.Context, user int) (Grant, error) {
	token, err := i.mintFor(ctx, user)
	if err != nil {
		return Grant{}, err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if err := i.unshared(token, user); err != nil {
		return Grant{}, err
	}
	g := &grantState{user: user}
	a := i.users[user]
	switch {
	case a == nil:
		a = &account{grants: map[int]*grantState{}}
		i.users[user] = a
	case a.current.access == token:
		return Grant{}, ErrUnchanged
	default:
		g.number = a.current.number + 1
	}
	a.current, a.grants[g.number] = g, g
	delete(a.grants, g.number-remembered)
	return i.issue(g, token), nil
}

// Renew gives the user's current grant a new access token, as a refresh does, for a holder in this process.
func (i *Issuer) Renew(ctx context.Context, user int) (Grant, error) {
	token, err := i.mintFor(ctx, user)
	if err != nil {
		return Grant{}, err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if err := i.unshared(token, user); err != nil {
		return Grant{}, err
	}
	return i.issue(i.users[user].current, token), nil
}

func (i *Issuer) mintFor(ctx context.Context, user int) (string, error) {
	token, err := i.mint(ctx, user)
	if err == nil && token == "" {
		err = errors.New("it is empty")
	}
	if err != nil {
		return "", fmt.Errorf("token for user %d: %w", user, err)
	}
	return token, nil
}

func (i *Issuer) unshared(token string, user int) error {
	if t := i.tokens[token]; t != nil && t.grant.user != user {
		return fmt.Errorf("users %d and %d were given the same token; each user needs a token of its own", t.grant.user, user)
	}
	return nil
}

// issue makes token the grant's newest. A token that was seen before is valid
// again, and belongs to the newest grant that received it.
func (i *Issuer) issue(g *grantState, token string) Grant {
	g.access = token
	if t := i.tokens[token]; t == nil {
		i.tokens[token] = &accessToken{grant: g, issued: time.Now()}
		a := i.users[g.user]
		if a.tokens = append(a.tokens, token); len(a.tokens) > remembered {
			delete(i.tokens, a.tokens[0])
			a.tokens = a.tokens[1:]
		}
	} else if t.grant.number <= g.number {
		*t = accessToken{grant: g, issued: time.Now()}
	}
	refresh := sign(i.secret, fmt.Sprintf(refreshClaim, g.user, g.number, g.refreshes))
	return Grant{User: g.user, Number: g.number, Access: token, Refresh: refresh}
}

// Newest returns the access token that the user was given last, or "".
func (i *Issuer) Newest(user int) string {
	i.mu.RLock()
	defer i.mu.RUnlock()
	if a := i.users[user]; a != nil {
		return a.current.access
	}
	return ""
}

// Identify says whose access token this is, and whether to answer it with 401.
func (i *Issuer) Identify(token string) (user, grant int, refused, known bool) {
	i.mu.RLock()
	defer i.mu.RUnlock()
	t := i.tokens[token]
	if t == nil {
		return 0, 0, false, false
	}
	old := i.Lifetime > 0 && time.Since(t.issued) >= i.Lifetime
	return t.grant.user, t.grant.number, old || t.expired || t.grant.refused, true
}

// Expire refuses the access tokens of the user's current grant. A refresh gives
// one that works.
func (i *Issuer) Expire(user int) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if a := i.users[user]; a != nil {
		for _, token := range a.tokens {
			if t := i.tokens[token]; t.grant == a.current {
				t.expired = true
			}
		}
	}
}

// Revoke refuses the user's current grant, and its refreshes, for good.
func (i *Issuer) Revoke(user int) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if a := i.users[user]; a != nil {
		a.current.refused = true
	}
}

// Retire refuses one of the user's grants, and its refreshes, for good.
func (i *Issuer) Retire(user, grant int) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if g := i.find(user, grant); g != nil {
		g.refused = true
	}
}

func (i *Issuer) find(user, grant int) *grantState {
	if a := i.users[user]; a != nil {
		return a.grants[grant]
	}
	return nil
}
