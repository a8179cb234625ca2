package wire

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/pool/internal/httpx"
	"github.com/mcpquake/mcpquake/pool/internal/retry"
	"github.com/mcpquake/mcpquake/pool/internal/rpc"
)

const maxRedirects = 3

var postHeader = []httpx.Field{{Name: "Content-Type", Value: "application/json"}, {Name: "Accept", Value: "application/json, text/event-stream"}}

// Auth supplies one user's Authorization header.
type Auth interface {
	// Token returns the current token, or nil if there is none.
	Token(ctx context.Context) (*Token, error)
	// Refused reports a 401, after which Token may have another.
	Refused(*Token)
	// Successor returns the credential that replaced this one, or nil.
	Successor() Auth
}

// Token is one value of the Authorization header.
type Token struct {
	Header  string
	Renewal time.Time // when to get another; zero for never
}

// link is the HTTP that both HTTP wires have in common.
type link struct {
	Config
	endpoint *Endpoint
	auth     Auth
	header   *Header                // the endpoint's, and the user's
	target   atomic.Pointer[string] // where the endpoint is, after permanent redirects
	jar      atomic.Pointer[cookiejar.Jar]
	// doubts counts the 400s that may have been about the session, and dispelled those that a later success has answered.
	doubts, dispelled atomic.Int64

	// stop ends the calls; cleanups ends the cancellations that follow them.
	stop, cleanups        context.Context
	endCalls, endCleanups context.CancelCauseFunc
	cleaning              sync.WaitGroup
}

func (l *link) init(endpoint *Endpoint, auth Auth, cfg Config) {
	l.Config, l.endpoint, l.auth, l.header = cfg, endpoint, auth, endpoint.header.with(cfg.Header)
	l.target.Store(new(endpoint.url.RequestURI()))
	l.stop, l.endCalls = context.WithCancelCause(cfg.Abort)
	l.cleanups, l.endCleanups = context.WithCancelCause(cfg.Cleanup)
}

// exchange is the reusable memory of one request and its reply.
type exchange struct {
	httpx.Request
	token, cookies string        // as last sent
	own            []httpx.Field // the call's headers
	secrets        []string      // in those
	events         events
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

func (l *link) newExchange(method string, call Call) *exchange {
	x := exchanges.Get().(*exchange)
	x.own, x.secrets = call.Header, call.Secrets
	x.events.lastID, x.events.retry = x.events.lastID[:0], 0
	l.prepare(x, method)
	return x
}

func (l *link) prepare(x *exchange, method string) {
	x.Method, x.Target, x.Body = method, *l.target.Load(), x.Body[:0]
	x.Header = append(x.Header[:0], l.header.Fields...)
	x.Header = override(x.Header, x.own)
	switch method {
	case http.MethodPost:
		x.Header = append(x.Header, postHeader...)
	case http.MethodGet:
		x.add("Accept", "text/event-stream")
	}
}

func (x *exchange) add(name, value string) {
	if value != "" {
		x.Header = append(x.Header, httpx.Field{Name: name, Value: value})
	}
}

func (x *exchange) free() {
	x.Stop, x.Prober, x.events.lines.src = nil, nil, nil
	if max(cap(x.Body), cap(x.events.data), cap(x.events.lines.buf)) <= maxPooled {
		exchanges.Put(x)
	}
}

// do sends x and returns a response with a 2xx status. It sends again only what
// the server cannot have run: after a redirect, and once after a 401.
func (l *link) do(ctx context.Context, x *exchange, auth Auth) (httpx.Response, *Failure) {
	var unauthorized *Failure
	fields := len(x.Header)
	for redirects := 0; ; {
		token, err := auth.Token(ctx)
		if err != nil && unauthorized != nil {
			return nil, &Failure{Status: unauthorized.Status, Challenge: unauthorized.Challenge, Err: fmt.Errorf("%w, and then %w", unauthorized.Err, err)}
		} else if err != nil {
			return nil, &Failure{Err: err, noToken: true}
		}
		value := l.header.Authorization
		if token != nil {
			value = token.Header
		}
		if unauthorized != nil && value == x.token {
			return nil, unauthorized
		}
		x.token, x.cookies = value, l.cookies(x.Target)
		x.add("Authorization", value)
		x.add("Cookie", x.cookies)
		doubts := l.doubts.Load()
		resp, sent, err := l.endpoint.client.Do(ctx, &x.Request)
		x.Header = x.Header[:fields]
		if err != nil {
			return nil, &Failure{MayHaveRun: sent, Err: err}
		}
		l.keepCookies(x.Target, resp)
		switch status := resp.Status(); {
		case status < http.StatusMultipleChoices:
			l.accepted(doubts)
			return resp, nil
		case status == http.StatusUnauthorized && unauthorized == nil:
			unauthorized = l.refusal(x, resp)
			auth.Refused(token)
		case (status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect) && redirects < maxRedirects:
			redirects++
			target, err := l.endpoint.resolve(strings.Clone(resp.Header("Location")))
			if resp.Release(); err != nil {
				return nil, &Failure{Status: status, Err: fmt.Errorf("HTTP %d: %w", status, err)}
			}
			l.Sink.Redirected(status, target)
			if status == http.StatusPermanentRedirect && x.Target == *l.target.Load() {
				l.target.Store(&target)
			}
			x.Target, unauthorized = target, nil
		default:
			return nil, l.refusal(x, resp)
		}
	}
}

// harmless returns a request that runs nothing on a server of the given revision, and its method.
func harmless(version string) (body []byte, method string) {
	if !Modern(version) {
		return rpc.AppendRequest(nil, rpc.NextID(), "ping", nil, nil), "ping"
	}
	meta := fmt.Appendf(nil, `"io.modelcontextprotocol/protocolVersion":%q,"io.modelcontextprotocol/clientCapabilities":{}`, version)
	return rpc.AppendRequest(nil, rpc.NextID(), "server/discover", nil, meta), "server/discover"
}

func isEventStream(resp httpx.Response) bool {
	const want = "text/event-stream"
	kind := resp.Header("Content-Type")
	return len(kind) >= len(want) && strings.EqualFold(kind[:len(want)], want)
}

// readBody reads a whole body into buf.
func readBody(buf []byte, body io.Reader, limit int) ([]byte, error) {
	for {
		if len(buf) == cap(buf) {
			buf = slices.Grow(buf, max(len(buf), 512))
		}
		n, err := body.Read(buf[len(buf):cap(buf)])
		if buf = buf[:len(buf)+n]; len(buf) > limit {
			return buf, tooLarge(limit)
		} else if err == io.EOF {
			return buf, nil
		} else if err != nil {
			return buf, fmt.Errorf("the reply broke off: %w", err)
		}
	}
}

// broken is the failure of a request that the server has, and did not answer.
func broken(ctx context.Context, x *exchange, err error) *Failure {
	return &Failure{MayHaveRun: true, Err: cmp.Or(retry.Ended(ctx, x.Stop), err)}
}
