package contract

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/play"

	"github.com/mcpquake/mcpquake/internal/base/signin"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

type authCase struct {
	subject
	Header string `yaml:"header"`
	Status int    `yaml:"status"`
}

func (c authCase) header() string { return cmp.Or(c.Header, "Authorization") }
func (c authCase) status() int    { return cmp.Or(c.Status, http.StatusUnauthorized) }

func (c authCase) validate() error {
	switch {
	case c.status() < 400 || c.status() > 499:
		return errors.New("status is that of a refusal, from 400 to 499")
	case c.Tool == "" && c.Args == nil:
		return nil
	}
	return c.subject.validate()
}

func (c authCase) trial() trial {
	t := trial{kind: "auth", label: cmp.Or(c.label(), "tools/list"), run: c.run,
		rule: fmt.Sprintf("The right token works. No token, or a wrong one, gets HTTP %d, in an open session too.", c.status())}
	if c.Tool != "" {
		t.tools = []string{c.Tool}
	}
	return t
}

func (c authCase) run(ctx context.Context, s *session) finding {
	if s.server.Stdio() {
		return unclear("not run: a stdio server takes no token")
	}
	to := s.server.Direct()
	if len(to.Credentials) > 0 {
		to.Header.Set("Authorization", "Bearer "+to.Credentials[0].Access)
	}
	right := to.Header.Get(c.header())
	if right == "" {
		return unclear("not run: nothing is sent in %s; give the right token with --token-env, --token-cmd or --header", c.header())
	}
	scheme := right[:strings.IndexByte(right, ' ')+1]
	wrong := scheme + rand.Text()

	if answer := c.attempt(ctx, s, to, right, right); answer.Status == http.StatusUnauthorized || answer.Status == http.StatusForbidden {
		return failed("the right token got HTTP %d", answer.Status).because(c.words("the right token", answer))
	} else if !answer.OK() {
		return unclear("the call does not work with the right token").because(c.words("the right token", answer))
	}
	var wrongs, doubts []finding
	for _, a := range []struct{ what, opening, calling string }{
		{"no token", "", ""},
		{"a wrong token", wrong, wrong},
		{"no token in an open session", right, ""},
		{"a wrong token in an open session", right, wrong},
	} {
		if f := c.judge(a.what, c.attempt(ctx, s, to, a.opening, a.calling)); f.verdict == results.Fail {
			wrongs = append(wrongs, f)
		} else if f.verdict != results.Pass {
			doubts = append(doubts, f)
		}
	}
	if len(wrongs) > 0 {
		return gather(wrongs)
	} else if len(doubts) > 0 {
		return gather(doubts)
	}
	if strings.EqualFold(scheme, "Bearer ") && c.leadsNowhere(ctx, s) {
		return found(results.Warn, "a client that gets the 401 cannot find out where to sign in (RFC 9728); only one that is handed a token will work").
			because(signin.ErrNoMetadata.Error())
	}
	return passed("the right token works; no token and a wrong one get %d, in an open session too", c.status())
}

// leadsNowhere reports a 401 without the metadata that OAuth in MCP has required since 2025-06-18.
func (c authCase) leadsNowhere(ctx context.Context, s *session) bool {
	if !strings.EqualFold(c.header(), "Authorization") || c.status() != http.StatusUnauthorized || s.Revision < mcpwire.Structured {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	server, err := s.server.Protected()
	return err == nil && errors.Is(server.MissingMetadata(ctx), signin.ErrNoMetadata)
}

func (c authCase) words(what string, a bare.Answer) string {
	return play.Refusal{Method: "with " + what, Answer: a}.Error()
}

func (c authCase) judge(what string, a bare.Answer) finding {
	switch {
	case a.OK():
		return failed("a call with %s succeeded", what).because("with " + what + ": succeeded")
	case a.Status == c.status():
		return passed("")
	case a.Status == http.StatusTooManyRequests || a.Status > http.StatusInternalServerError || a.Outcome != journal.Rejected && a.Outcome != journal.Errored:
		return unclear("a call with %s got no answer", what).because(c.words(what, a))
	}
	// On HTTP+SSE an answer comes after its POST was accepted.
	return failed("a call with %s was refused with HTTP %d, not %d", what, cmp.Or(a.Status, http.StatusAccepted), c.status()).because(c.words(what, a))
}

// attempt opens a session with one credential and calls with another, and gives the answer to the last request.
func (c authCase) attempt(ctx context.Context, s *session, to driver.Server, opening, calling string) bare.Answer {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	// A header with no value is not sent.
	carrying := func(credential string) http.Header {
		return http.Header{http.CanonicalHeaderKey(c.header()): slices.DeleteFunc([]string{credential}, func(v string) bool { return v == "" })}
	}
	to.Header = to.Header.Clone()
	maps.Copy(to.Header, carrying(opening))
	transport, _ := play.Transport(to) // the session has read the same certificates
	defer transport.CloseIdleConnections()
	client, err := play.Dial(ctx, transport, to, bare.Hooks{})
	if refusal, refused := errors.AsType[play.Refusal](err); refused {
		return refusal.Answer
	}
	defer client.Release()
	if answer := client.Initialize(ctx, s.Revision); !answer.OK() {
		return answer
	}
	request := bare.Request{Method: "tools/list"}
	if c.Tool != "" {
		request = s.request(c.Tool, c.args(newID()))
	}
	request.Header = carrying(calling)
	return client.Do(ctx, request)
}
