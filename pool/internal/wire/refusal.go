package wire

import (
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

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/pool/internal/httpx"
	"github.com/mcpquake/mcpquake/pool/internal/rpc"
)

const (
	maxRefusal    = 16 << 10 // bytes read of an error's body
	confirmations = 3        // probes that must be refused before a 400 ends a session
)

var (
	scopeParam     = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)(?:^|[ ,])scope *= *(?:"([^"]*)"|([^ ,]+))`) })
	sessionTrouble = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)\bsession[ -]?id\b|\b(invalid|unknown|expired|missing|no|no valid|no such|no active) session\b|` +
			`\bsession\b.{0,60}\b(not found|expired|invalid|unknown|terminated|closed|not exist)|\b(server|session|transport) (is )?not initialized|unsupported (mcp[ -])?protocol[ -]version`)
	})
)

// refusal consumes a response whose status is not a success.
func (l *link) refusal(x *exchange, resp httpx.Response) *Failure {
	status := resp.Status()
	challenge := l.redact(x, strings.Join(resp.Values("Www-Authenticate"), ", "))
	body, _ := io.ReadAll(io.LimitReader(resp, maxRefusal)) // the status stands even if the body breaks off
	resp.Release()
	f := &Failure{Status: status, MayHaveRun: status >= http.StatusInternalServerError, Challenge: challenge}
	detail := cmp.Or(string(body), challenge)
	if reply := gjson.Get(detail, "error"); gjson.Valid(detail) && reply.Get("code").Type == gjson.Number {
		f.Reply = rpc.ParseError(reply.Raw)
		detail = f.Reply.Message
	}
	text := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)))
	if scope := scopeParam().FindStringSubmatch(challenge); scope != nil && strings.Contains(challenge, "insufficient_scope") {
		text += fmt.Sprintf(": the token needs the scope %.200q", scope[1]+scope[2])
	} else if detail = l.excerpt(x, detail); detail != "" {
		text += ": " + detail
	}
	f.Err = errors.New(text)
	return f
}

func (l *link) redact(x *exchange, text string) string {
	return Redact(text, slices.Concat([]string{x.token}, cookieValues(x.cookies), x.secrets, l.header.Secrets))
}

// excerpt quotes the start of a server's text, without secrets.
func (l *link) excerpt(x *exchange, text string) string {
	text = strings.Join(strings.Fields(l.redact(x, text[:min(len(text), maxRefusal)])), " ")
	if text == "" {
		return ""
	}
	return fmt.Sprintf("%.200q", text)
}

// mentionsSession reports whether a 400 may refuse the session or its revision, rather than the request.
func (f *Failure) mentionsSession() bool {
	return f.Status == http.StatusBadRequest && (f.code() == rpc.CodeUnsupportedVersion || sessionTrouble().MatchString(f.Error()))
}

func (f *Failure) code() int {
	if f.Reply == nil {
		return 0
	}
	return f.Reply.Code
}

// sessionIsOver reports whether f refuses the session, so that the request did
// not run. The protocol says that with 404. Some servers say it with 400, as a
// tool may about its "checkout session". A session that is over stays so, and
// refuses everything alike: a 400 counts only if each probe, a request that runs
// no tool, gets the same, and no request that was sent meanwhile is accepted.
func (l *link) sessionIsOver(ctx context.Context, f *Failure, hasSession bool, probe func(context.Context) *Failure) bool {
	if hasSession && f.Status == http.StatusNotFound || f.Status == http.StatusBadRequest && f.code() == rpc.CodeUnsupportedVersion {
		return true
	} else if !f.mentionsSession() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
	defer cancel()
	doubt := l.doubts.Add(1)
	for range confirmations {
		again := probe(ctx)
		if again == nil || !again.mentionsSession() || again.code() != f.code() || f.code() == rpc.CodeMethodNotFound || l.dispelled.Load() >= doubt {
			f.MayHaveRun = true
			return false
		}
	}
	return true
}

// accepted notes a success of a request that was sent after that many doubts.
func (l *link) accepted(doubts int64) {
	for {
		if known := l.dispelled.Load(); known >= doubts || l.dispelled.CompareAndSwap(known, doubts) {
			return
		}
	}
}
