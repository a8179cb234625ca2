package pool

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/oauth2"

	"github.com/mcpquake/mcpquake/pool/internal/wire"
)

// User is what one user has of their own on a server, beside a token.
type User struct {
	// Header is sent with the user's requests, in place of the server's headers of the same names.
	Header http.Header
	// Env is added to the server's. A user who has any gets a child of their own.
	Env []string
}

// profile is a checked User.
type profile struct {
	header wire.Header
	env    []string
}

// SetUser gives a user headers or an environment; the zero User takes them away.
// A change is a rotation, as with SetToken.
func (p *Pool) SetUser(server, user string, u User) error {
	header, err := ownHeader(u.Header)
	if err = cmp.Or(err, checkEnv(u.Env)); err == nil && user == "" && len(u.Env) > 0 {
		err = errors.New("the empty name stands for the child that all users share, so it cannot have an Env")
	}
	if err != nil {
		return fmt.Errorf("pool: user %q of server %q: %w", user, server, err)
	}
	var next *profile
	if len(u.Header)+len(u.Env) > 0 {
		next = &profile{header, slices.Clone(u.Env)}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	who := Peer{server, user}
	if reflect.DeepEqual(p.profiles[who], next) {
		return nil
	}
	if delete(p.profiles, who); next != nil {
		p.profiles[who] = next
		delete(p.revoked[server], userHash(user))
	}
	p.userChanges.Add(1)
	p.retireOwn(who)
	return nil
}

func ownHeader(header http.Header) (wire.Header, error) {
	h, err := wire.ParseHeader(header)
	if err == nil && h.Host != "" {
		h.Reserved = "Host"
	}
	if err == nil && h.Reserved != "" {
		err = fmt.Errorf("header %s is not the caller's to set", h.Reserved)
	}
	return h, err
}

func checkEnv(env []string) error {
	if slices.ContainsFunc(env, func(pair string) bool { return !strings.Contains(pair, "=") }) {
		return errors.New("an element of Env is not of the form KEY=VALUE")
	}
	return nil
}

// SetToken gives a user a bearer token, or none if it is empty. A different
// token is a rotation: new calls get a new session, and the old one closes when
// its calls have finished. A stdio server's child is left alone.
func (p *Pool) SetToken(server, user, token string) {
	p.setCredential(Peer{server, user}, fixedCredential(token))
}

// SetTokenSource makes src the user's identity, as a rotation does. The pool
// keeps src's token until it expires or meets a 401, and then asks once for all
// callers, keeping the session. So src must fetch a new token each time: a
// source that caches would hand back the refused one. Callers, and Shutdown,
// wait for a call of Token for HandshakeTimeout at most.
func (p *Pool) SetTokenSource(server, user string, src oauth2.TokenSource) {
	who := Peer{server, user}
	p.setCredential(who, p.sourcedCredential(who, src))
}

func (p *Pool) setCredential(who Peer, c *credential) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.revoked[who.Server], userHash(who.User))
	old := cmp.Or(p.credentials[who], anonymous)
	if old.same(c) {
		return
	}
	if p.credentials[who] = c; c == anonymous {
		delete(p.credentials, who)
		p.userChanges.Add(1)
	}
	if old != anonymous {
		old.successor.Store(c)
	}
	if e := p.entries[who]; e != nil && e.upstream.endpoint != nil {
		p.retire(e)
	}
}

// Forget signs a user out and keeps nothing of them. Their session closes once
// its calls have finished, and their subscriptions end with ErrRevoked. A later
// call is that of a user without a credential: see Server.RequireCredential.
func (p *Pool) Forget(server, user string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forget(Peer{server, user})
	delete(p.revoked[server], userHash(user))
}

// Revoke is Forget, except that the user's later calls fail with ErrRevoked,
// until a new credential is set. For that the pool keeps a hash of the name.
func (p *Pool) Revoke(server, user string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forget(Peer{server, user})
	if p.revoked[server] == nil {
		p.revoked[server] = map[uint64]struct{}{}
	}
	p.revoked[server][userHash(user)] = struct{}{}
}

var userSeed = maphash.MakeSeed()

func userHash(user string) uint64 { return maphash.String(userSeed, user) }

func (p *Pool) forget(who Peer) {
	if up := p.servers[who.Server]; who.User != "" || up == nil || up.endpoint != nil {
		delete(p.levels, who)
	}
	delete(p.credentials, who)
	delete(p.profiles, who)
	p.userChanges.Add(1)
	p.endTopics(ErrRevoked, func(owner Peer) bool { return owner == who })
	p.retireOwn(who)
}

// retireOwn retires who's entry, unless that is the child that all users share.
func (p *Pool) retireOwn(who Peer) {
	if e := p.entries[who]; e != nil && (e.upstream.endpoint != nil || who.User != "") {
		p.retire(e)
	}
}

// admit returns why who may not call, or nil.
func (p *Pool) admit(who Peer, up *upstream) error {
	if p.credentials[who] != nil || p.profiles[who] != nil {
		return nil
	}
	if _, revoked := p.revoked[who.Server][userHash(who.User)]; revoked {
		return ErrRevoked
	}
	if up.RequireCredential {
		return ErrNoCredential
	}
	return nil
}

// key names the entry that serves a user. Those without an environment share a stdio server's.
func (p *Pool) key(who Peer, up *upstream) Peer {
	if own := p.profiles[who]; up.endpoint == nil && (own == nil || len(own.env) == 0) {
		who.User = ""
	}
	return who
}
