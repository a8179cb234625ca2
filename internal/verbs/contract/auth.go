package contract

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpquake/mcpquake/internal/base/signin"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results"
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
	if s.Server.URL == "" {
		return unclear("not run: a stdio server takes no token")
	}
	header := http.Header{}
	maps.Copy(header, s.Server.Header)
	if s.Token != "" {
		header.Set("Authorization", "Bearer "+s.Token)
	}
	right := header.Get(c.header())
	if right == "" {
		return unclear("not run: nothing is sent in %s; give the right token with --token-env, --token-cmd or --header", c.header())
	}
	scheme := right[:strings.IndexByte(right, ' ')+1]
	wrong := scheme + rand.Text()

	if status, err := c.attempt(ctx, s, header, right, right); err != nil {
		if status == http.StatusUnauthorized || status == http.StatusForbidden {
			return failed("the right token got HTTP %d", status).because(err.Error())
		}
		return unclear("the call does not work with the right token").because(err.Error())
	}
	var wrongs, doubts []finding
	for _, a := range []struct{ what, opening, calling string }{
		{"no token", "", ""},
		{"a wrong token", wrong, wrong},
		{"no token in an open session", right, ""},
		{"a wrong token in an open session", right, wrong},
	} {
		status, err := c.attempt(ctx, s, header, a.opening, a.calling)
		if f := c.judge(a.what, status, err); f.verdict == results.Fail {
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
	if !strings.EqualFold(c.header(), "Authorization") || c.status() != http.StatusUnauthorized || s.info.Protocol < "2025-06-18" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	server := signin.Server{URL: s.Server.URL, Header: s.Server.Header, TLS: s.Server.TLS, SSE: s.Server.SSE}
	return errors.Is(server.MissingMetadata(ctx), signin.ErrNoMetadata)
}

func (c authCase) judge(what string, status int, err error) finding {
	switch {
	case err == nil:
		return failed("a call with %s succeeded", what).because("with " + what + ": succeeded")
	case status == c.status():
		return passed("")
	case status == 0 || status == http.StatusTooManyRequests || status > http.StatusInternalServerError || errors.Is(err, context.DeadlineExceeded):
		return unclear("a call with %s got no answer", what).because(fmt.Sprintf("with %s: %v", what, err))
	}
	return failed("a call with %s was refused with HTTP %d, not %d", what, status, c.status()).because(fmt.Sprintf("with %s: %v", what, err))
}

// attempt opens a session with one credential and calls with another, and gives
// the status of the last request. The pool cannot be made to do that, since it
// ties a session to its credential, so this uses mcp-go's client.
func (c authCase) attempt(ctx context.Context, s *session, header http.Header, opening, calling string) (status int, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	door := &doorway{header: header, name: c.header(),
		base: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: s.Server.TLS.Clone(), DisableKeepAlives: true}}
	door.credential.Store(&opening)
	web := &http.Client{Transport: door, CheckRedirect: mcpwire.SameOrigin}
	quiet := slog.New(slog.DiscardHandler)
	var wire transport.Interface
	if s.Server.SSE {
		wire, err = transport.NewSSE(s.Server.URL, transport.WithHTTPClient(web), transport.WithSSELogger(quiet))
	} else {
		wire, err = transport.NewStreamableHTTP(s.Server.URL, transport.WithHTTPBasicClient(web), transport.WithHTTPLogger(quiet))
	}
	if err != nil {
		return 0, err
	}
	peer := client.NewClient(wire, client.WithProtocolVersion(s.info.Protocol))
	defer peer.Close()
	defer door.credential.Store(&opening) // so that the session can be deleted

	if err = peer.Start(ctx); err == nil {
		_, err = peer.Initialize(ctx, mcp.InitializeRequest{Params: mcp.InitializeParams{
			ClientInfo: mcp.Implementation{Name: "mcpquake", Version: "1"}}})
	}
	if err == nil {
		door.credential.Store(&calling)
		err = c.use(ctx, peer)
	}
	return int(door.status.Load()), err
}

func (c authCase) use(ctx context.Context, peer *client.Client) error {
	if c.Tool == "" {
		_, err := peer.ListToolsByPage(ctx, mcp.ListToolsRequest{})
		return err
	}
	result, err := peer.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{
		Name: c.Tool, Arguments: json.RawMessage(c.args(newID()))}})
	if err == nil && result.IsError {
		return fmt.Errorf("the tool failed: %s", encode(result.Content))
	}
	return err
}

// A doorway puts a credential on each request, and notes the last status.
type doorway struct {
	base       http.RoundTripper
	header     http.Header
	name       string
	credential atomic.Pointer[string]
	status     atomic.Int64
}

func (d *doorway) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	maps.Copy(r.Header, d.header)
	r.Header.Del(d.name)
	if credential := *d.credential.Load(); credential != "" {
		r.Header.Set(d.name, credential)
	}
	d.status.Store(0)
	response, err := d.base.RoundTrip(r)
	if err == nil {
		d.status.Store(int64(response.StatusCode))
	}
	return response, err
}
