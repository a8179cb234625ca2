package issuer

import (
	"context"
	"crypto/subtle"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// maxClients bounds the accounts that the client-credentials grant can open.
const maxClients = 10_000

var errInvalidClient = errors.New("the client is unknown or revoked, or its secret is wrong")

// ClientID names a user in the client-credentials grant.
func ClientID(user int) string { return "user-" + strconv.Itoa(user) }

// authenticate takes a client's id and secret from the header or the form (RFC 6749, section 2.3.1).
func (i *Issuer) authenticate(r *http.Request) (user int, ok bool) {
	id, secret, basic := r.BasicAuth()
	if secret, _ = url.QueryUnescape(secret); !basic {
		id, secret = r.PostFormValue("client_id"), r.PostFormValue("client_secret")
	}
	user, _ = strconv.Atoi(strings.TrimPrefix(id, "user-"))
	return user, id == ClientID(user) && user >= 0 && user < maxClients &&
		i.ClientSecret != "" && subtle.ConstantTimeCompare([]byte(secret), []byte(i.ClientSecret)) == 1
}

// renew gives the user's current grant a new access token, as a refresh does.
func (i *Issuer) renew(ctx context.Context, user int) (Grant, error) {
	i.mu.Lock()
	if i.users[user] == nil {
		g := &grantState{user: user}
		i.users[user] = &account{current: g, grants: map[int]*grantState{0: g}}
	}
	g := i.users[user].current
	i.mu.Unlock()
	if i.OnRefresh != nil {
		i.OnRefresh(user, g.number)
	}
	access, err := i.mintFor(ctx, user)
	if err != nil {
		return Grant{}, err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if g.refused {
		return Grant{}, errInvalidClient
	}
	if err := i.unshared(access, user); err != nil {
		return Grant{}, err
	}
	return Grant{User: user, Number: g.number, Access: i.issue(g, access).Access}, nil
}
