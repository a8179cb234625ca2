package bare

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptrace"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	// largest bounds one message, and quoted the part of a refusal that is kept.
	largest, quoted = 64 << 20, 300
	// afterReply is how long a stream gets to end after its reply, so that its connection can be used again.
	afterReply = 100 * time.Millisecond
	// mostRenewals is above one because, among many calls, a new token may lapse before it is a call's turn.
	mostRenewals = 4
	// mostEmptyResumes bounds the resumptions in a row that bring nothing, unless the server has asked to be polled.
	mostEmptyResumes = 3
)

// HTTP returns a session over streamable HTTP, with cookies of its own. The transport should have DisableCompression set.
func HTTP(transport http.RoundTripper, url string, header http.Header, hooks Hooks) *Session {
	s := newSession(hooks)
	jar, _ := cookiejar.New(nil) // it fails only for options
	s.url, s.header = url, header
	s.client = &http.Client{Transport: transport, Jar: jar, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		err := mcpwire.SameOrigin(next, via)
		if err == nil && hooks.Redirect != nil {
			hooks.Redirect(next.Response.StatusCode, next.URL.Path)
		}
		return err
	}}
	return s
}

// open is attempt with the user's token, unless the request has an Authorization of its own.
func (s *Session) open(ctx context.Context, verb, url string, body []byte, extra http.Header) (stream *Stream, a Answer) {
	if _, own := extra["Authorization"]; own || s.hooks.Token == nil {
		return s.attempt(ctx, verb, url, body, extra)
	}
	header, refused := http.Header{}, ""
	maps.Copy(header, extra)
	for renewals := 0; ; renewals++ {
		token, err := s.hooks.Token(ctx, refused)
		switch {
		case err != nil && renewals == 0:
			return nil, Answer{Outcome: journal.Broken, Text: err.Error(), Unsent: true}
		case err != nil:
			a.Text = "no new token could be had: " + err.Error()
			return nil, a
		case renewals > 0 && token == refused:
			return nil, a
		case token != "":
			header.Set("Authorization", "Bearer "+token)
		}
		stream, a = s.attempt(ctx, verb, url, body, header)
		if a.Status != http.StatusUnauthorized || renewals == mostRenewals {
			return stream, a
		}
		refused = token
	}
}

// attempt returns a nil stream unless the server began an event stream. Any other body it reads into the answer.
func (s *Session) attempt(ctx context.Context, verb, url string, body []byte, extra http.Header) (*Stream, Answer) {
	var a Answer
	began := time.Now()
	ctx, hangUp := context.WithCancel(ctx)
	request, err := http.NewRequestWithContext(ctx, verb, url, bytes.NewReader(body))
	var response *http.Response
	if err == nil {
		s.address(request, extra)
		response, err = s.client.Do(request)
	}
	a.Took = time.Since(began)
	if err != nil {
		a.fail(ctx, err)
		hangUp()
		return nil, a
	}
	a.Outcome, a.Status, a.Header = journal.OK, response.StatusCode, response.Header
	stream := &Stream{session: s, hangUp: hangUp, response: response}
	if mcpwire.IsEventStream(a.Header) && a.Status == http.StatusOK {
		return stream, a
	}
	defer stream.Close()
	content, err := stream.content()
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(content, largest+1))
	}
	if len(body) > largest {
		err = errTooLarge
	}
	a.Took = time.Since(began)
	if err != nil {
		a.fail(ctx, err)
		return nil, a
	}
	a.Result, a.Text = gjson.ParseBytes(body), strings.TrimSpace(string(body[:min(len(body), quoted)]))
	if a.Status/100 != 2 {
		a.refusal(response)
	}
	return nil, a
}

func (a *Answer) refusal(response *http.Response) {
	a.Outcome, a.Reply, a.Code = journal.Rejected, a.Result, a.Result.Get("error.code").Int()
	a.Text = cmp.Or(a.Result.Get("error.message").String(), a.Text)
	a.Stale = a.Status == http.StatusNotFound && a.Code != mcpwire.MethodNotFound && response.Request.Header.Get(mcpwire.SessionHeader) != ""
	if to, err := response.Location(); err == nil && a.Status/100 == 3 {
		a.Text = fmt.Sprintf("a redirect to %s was not followed", to.Path)
		if why := mcpwire.Elsewhere(response.Request.URL, to); why != nil {
			a.Text += ": " + why.Error()
		}
	}
}

func (s *Session) address(request *http.Request, extra http.Header) {
	h := request.Header
	h.Set("Accept", mcpwire.EventStream)
	if request.Method != http.MethodGet {
		h.Set("Accept", "application/json, "+mcpwire.EventStream)
	}
	if request.Method == http.MethodPost {
		h.Set("Content-Type", "application/json")
	}
	if s.ID != "" {
		h.Set(mcpwire.SessionHeader, s.ID)
	}
	if s.Revision != "" {
		h.Set(mcpwire.RevisionHeader, s.Revision)
	}
	maps.Copy(h, s.header)
	maps.Copy(h, extra)
	request.Host = cmp.Or(h.Get("Host"), request.Host)
}

// headerOf returns what a POST carries beside the session's headers.
func (s *Session) headerOf(r Request, body []byte) http.Header {
	header := http.Header{}
	if s.Revision == Modern && r.Method != "" {
		header = mcpwire.Mirrored(r.Method, gjson.GetBytes(body, "params"), r.Schema)
	}
	maps.Copy(header, r.Header)
	return header
}

func (s *Session) post(ctx context.Context, r Request, body []byte) Answer {
	written := sync.OnceFunc(r.Written)
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { written() }})
	stream, a := s.open(traced, http.MethodPost, s.url, body, s.headerOf(r, body))
	switch {
	case stream != nil && r.ID == 0:
		stream.Close()
	case stream != nil:
		s.await(ctx, stream, r, &a)
	case a.OK() && r.ID != 0:
		a.Outcome = journal.Lost
		s.take([]byte(a.Result.Raw), r, &a, func(h Heard) {
			// Any other object is a body that is no JSON-RPC, which the answer quotes.
			if h.Message.Get("id").Exists() || h.Message.Get("method").Exists() {
				s.hear(h, r.Message)
			}
		})
	}
	return a
}

// take looks for a request's reply in what came on its own response, and gives other the rest.
func (s *Session) take(data []byte, r Request, a *Answer, other func(Heard)) {
	s.split(data, func(h Heard) {
		// A server that could not read the id answers with none.
		if id := replyTo(h.Message); !a.Reply.Exists() && (id == r.ID || id == 0 && h.Message.Get("error").IsObject()) {
			s.settle(a, r, h)
		} else {
			other(h)
		}
	})
}

// await reads a reply's stream, and resumes it if it ends early after an event with an id.
func (s *Session) await(ctx context.Context, stream *Stream, r Request, a *Answer) {
	began := time.Now().Add(-a.Took)
	a.Outcome = journal.Lost
	for empty := 0; stream != nil; {
		var overdue *time.Timer
		resumedAt := stream.lastEvent
		err := stream.read(func(e mcpwire.Event) {
			a.FirstEvent = cmp.Or(a.FirstEvent, stream.lastEvent)
			if e.IsMessage() {
				s.take(e.Data, r, a, func(h Heard) { s.hear(h, r.Message) })
			}
			if a.Reply.Exists() && overdue == nil {
				a.Took, overdue = time.Since(began), time.AfterFunc(afterReply, stream.hangUp)
			}
		})
		stream.Close()
		if overdue != nil {
			overdue.Stop()
			return
		}
		empty++
		if stream.lastEvent != resumedAt {
			empty = 0
		}
		stream = s.resume(ctx, stream, r, empty)
		a.Took = time.Since(began)
		if stream != nil {
			a.Resumed++
		} else if err = cmp.Or(err, ctx.Err()); err != nil {
			a.fail(ctx, err)
		}
	}
}

// resume returns the stream that goes on from one that has ended, or nil.
func (s *Session) resume(ctx context.Context, last *Stream, r Request, empty int) *Stream {
	hopeless := last.overflowed || empty >= mostEmptyResumes && last.retry == 0
	if hopeless || last.lastEvent == "" || s.Revision == Modern || !wait(ctx, cmp.Or(last.retry, afterReply)) {
		return nil
	}
	stream, _ := s.listen(ctx, last.lastEvent, r.Header)
	if stream != nil {
		stream.retry = last.retry
	}
	return stream
}

// Listen sends a GET, which resumes after lastEvent unless that is empty. The stream is nil if none began, and ends with ctx.
func (s *Session) Listen(ctx context.Context, lastEvent string) (*Stream, Answer) {
	return s.listen(ctx, lastEvent, nil)
}

func (s *Session) listen(ctx context.Context, lastEvent string, extra http.Header) (*Stream, Answer) {
	header := http.Header{}
	maps.Copy(header, extra)
	if lastEvent != "" {
		header.Set(mcpwire.LastEventHeader, lastEvent)
	}
	stream, a := s.open(ctx, http.MethodGet, s.url, nil, header)
	if stream != nil {
		stream.lastEvent = lastEvent
	}
	return stream, a
}

// Subscribe is Listen for 2026-07-28: it sends subscriptions/listen over streamable HTTP, with a filter such as {"toolsListChanged": true}.
func (s *Session) Subscribe(ctx context.Context, filter Object) (*Stream, Answer) {
	r := Request{ID: NextID(), Method: "subscriptions/listen", Params: Object{"notifications": filter}}
	body, err := s.encode(r, Object{"id": r.ID, "method": r.Method})
	if err != nil {
		return nil, Answer{Outcome: journal.Broken, Text: err.Error(), Unsent: true}
	}
	stream, a := s.open(ctx, http.MethodPost, s.url, body, s.headerOf(r, body))
	if stream == nil && a.OK() {
		s.take([]byte(a.Result.Raw), r, &a, func(Heard) {})
	}
	return stream, a
}

// Tear sends the first half of a request, and a moment later hangs up, as a client does that dies or loses its network.
func (s *Session) Tear(ctx context.Context, r Request) Answer {
	const moment = 30 * time.Millisecond
	r.ID = NextID()
	body, err := s.encode(r, Object{"id": s.WireID(r.ID), "method": r.Method})
	rest, never := io.Pipe()
	defer time.AfterFunc(moment, func() { never.CloseWithError(io.ErrUnexpectedEOF) }).Stop()
	defer never.Close()
	var request *http.Request
	if err == nil {
		request, err = http.NewRequestWithContext(ctx, http.MethodPost, s.url, io.MultiReader(bytes.NewReader(body[:len(body)/2]), rest))
	}
	var token string
	if err == nil && s.hooks.Token != nil {
		token, err = s.hooks.Token(ctx, "")
	}
	if err != nil {
		return Answer{Outcome: journal.Broken, Text: err.Error(), Unsent: true}
	}
	request.ContentLength = int64(len(body))
	s.address(request, s.headerOf(r, body))
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	// The server may refuse it by its headers alone.
	if response, err := s.client.Do(request); err == nil {
		_ = response.Body.Close()
	}
	return Answer{Outcome: journal.OK, Took: moment}
}

// Delete asks the server to end the session.
func (s *Session) Delete(ctx context.Context) Answer {
	stream, a := s.open(ctx, http.MethodDelete, s.url, nil, nil)
	if stream != nil {
		stream.Close()
	}
	return a
}
