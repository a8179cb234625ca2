package wire

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/pool/internal/httpx"
	"github.com/mcpquake/mcpquake/pool/internal/retry"
	"github.com/mcpquake/mcpquake/pool/internal/rpc"
)

const (
	maxRedirects = 3
	maxRefusal   = 16 << 10 // bytes read of an error's body
)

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
	target   atomic.Pointer[string] // where the endpoint is, after redirects

	// stop ends the calls; chores ends the cancellations that follow them.
	stop, chores        context.Context
	endCalls, endChores context.CancelCauseFunc
	choring             sync.WaitGroup
}

func (l *link) init(endpoint *Endpoint, auth Auth, cfg Config) {
	l.Config, l.endpoint, l.auth = cfg, endpoint, auth
	l.target.Store(new(endpoint.url.RequestURI()))
	l.stop, l.endCalls = context.WithCancelCause(cfg.Abort)
	l.chores, l.endChores = context.WithCancelCause(context.Background())
}

// exchange is the reusable memory of one request and its reply.
type exchange struct {
	httpx.Request
	token  string
	events events
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

func (l *link) newExchange(method string) *exchange {
	x := exchanges.Get().(*exchange)
	x.events.lastID, x.events.retry = x.events.lastID[:0], 0
	l.prepare(x, method)
	return x
}

func (l *link) prepare(x *exchange, method string) {
	x.Method, x.Target, x.Body = method, *l.target.Load(), x.Body[:0]
	x.Header = append(x.Header[:0], l.endpoint.header...)
	switch method {
	case http.MethodPost:
		x.add("Content-Type", "application/json")
		x.add("Accept", "application/json, text/event-stream")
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
	x.Stop, x.events.lines.src = nil, nil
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
			return nil, &Failure{Status: unauthorized.Status, Err: fmt.Errorf("%w, and then %w", unauthorized.Err, err)}
		} else if err != nil {
			return nil, &Failure{Err: err, noToken: true}
		}
		value := l.endpoint.authorization
		if token != nil {
			value = token.Header
		}
		if unauthorized != nil && value == x.token {
			return nil, unauthorized
		}
		x.token, x.Header = value, x.Header[:fields]
		x.add("Authorization", value)
		resp, sent, err := l.endpoint.client.Do(ctx, &x.Request)
		x.Header = x.Header[:fields]
		if err != nil {
			return nil, &Failure{MayHaveRun: sent, Err: err}
		}
		switch status := resp.Status(); {
		case status < http.StatusMultipleChoices:
			return resp, nil
		case status == http.StatusUnauthorized && unauthorized == nil:
			unauthorized = l.refusal(x, resp)
			auth.Refused(token)
		case (status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect) && redirects < maxRedirects:
			redirects++
			target, err := l.endpoint.resolve(string(resp.Header("Location")))
			if resp.Release(); err != nil {
				return nil, &Failure{Status: status, Err: fmt.Errorf("HTTP %d: %w", status, err)}
			}
			if x.Target == *l.target.Load() {
				l.target.Store(&target)
			}
			x.Target, unauthorized = target, nil
		default:
			return nil, l.refusal(x, resp)
		}
	}
}

// refusal consumes a response whose status is not a success.
func (l *link) refusal(x *exchange, resp httpx.Response) *Failure {
	status := resp.Status()
	body, _ := io.ReadAll(io.LimitReader(resp, maxRefusal)) // the status stands even if the body breaks off
	if len(body) == 0 {
		body = bytes.Clone(resp.Header("Www-Authenticate"))
	}
	resp.Release()
	f := &Failure{Status: status, MayHaveRun: status >= http.StatusInternalServerError}
	detail := string(body)
	if reply := gjson.Get(detail, "error"); gjson.Valid(detail) && reply.Get("code").Type == gjson.Number {
		f.Reply = rpc.ParseError(reply.Raw)
		detail = f.Reply.Message
	}
	text := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)))
	if detail = l.excerpt(x, detail); detail != "" {
		text += ": " + detail
	}
	f.Err = errors.New(text)
	return f
}

// excerpt quotes the start of a server's text, without secrets.
func (l *link) excerpt(x *exchange, text string) string {
	text = strings.Join(strings.Fields(l.endpoint.Redact(text[:min(len(text), maxRefusal)], x.token)), " ")
	if text == "" {
		return ""
	}
	return fmt.Sprintf("%.200q", text)
}

var sessionTrouble = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)\bsession[ -]?id\b|\b(invalid|unknown|expired|missing|no|no valid|no such|no active) session\b|` +
		`\bsession\b.{0,60}\b(not found|expired|invalid|unknown|terminated|closed|not exist)|\b(server|session|transport) (is )?not initialized|unsupported (mcp[ -])?protocol[ -]version`)
})

// aboutSession reports whether a 400 refuses the session or its revision, rather than the request.
func (f *Failure) aboutSession() bool {
	if f.Status != http.StatusBadRequest {
		return false
	}
	if f.Reply != nil && f.Reply.Code == rpc.CodeUnsupportedVersion {
		return true
	}
	// Some HTTP+SSE servers use the code for bad parameters here too, so only
	// the words can tell a tool's own "session id" argument from the session.
	text := f.Error()
	return sessionTrouble().MatchString(text) && !strings.Contains(strings.ToLower(text), "argument")
}

func isEventStream(resp httpx.Response) bool {
	const want = "text/event-stream"
	kind := resp.Header("Content-Type")
	return len(kind) >= len(want) && bytes.EqualFold(kind[:len(want)], []byte(want))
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
