package bare

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptrace"
	"strings"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	sessionHeader = "Mcp-Session-Id"
	eventStream   = "text/event-stream"
	// largest bounds one message, and quoted the part of a refusal that is kept.
	largest, quoted = 64 << 20, 300
	// afterReply is how long a stream gets to end after its reply, so that its connection can be used again.
	afterReply = 100 * time.Millisecond
)

// HTTP returns a session over streamable HTTP, with cookies of its own. The transport should have DisableCompression set.
func HTTP(transport http.RoundTripper, url string, header http.Header, hooks Hooks) *Session {
	s := newSession(hooks)
	jar, _ := cookiejar.New(nil) // it fails only for options
	s.url, s.header = url, header
	s.client = &http.Client{Transport: transport, Jar: jar, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		// The user's headers are for this host alone.
		if next.URL.Hostname() != via[0].URL.Hostname() || len(via) > 5 {
			return http.ErrUseLastResponse
		}
		if hooks.Redirect != nil {
			hooks.Redirect(next.Response.StatusCode, next.URL.Path)
		}
		return nil
	}}
	return s
}

// open returns a nil stream unless the server began an event stream. Any other body it reads into the answer.
func (s *Session) open(ctx context.Context, verb, url string, body []byte, extra http.Header) (*Stream, Answer) {
	var a Answer
	began := time.Now()
	ctx, hangUp := context.WithCancel(ctx)
	request, err := http.NewRequestWithContext(ctx, verb, url, bytes.NewReader(body))
	var response *http.Response
	if err == nil {
		s.address(request, extra)
		response, err = s.client.Do(request)
	}
	if a.Took = time.Since(began); err != nil {
		a.fail(ctx, err)
		hangUp()
		return nil, a
	}
	a.Outcome, a.Status, a.Header = journal.OK, response.StatusCode, response.Header
	stream := &Stream{session: s, hangUp: hangUp, response: response}
	if kind, _, _ := mime.ParseMediaType(a.Header.Get("Content-Type")); kind == eventStream && a.Status == http.StatusOK {
		return stream, a
	}
	defer stream.Close()
	content, err := stream.content()
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(content, largest))
	}
	if a.Took = time.Since(began); err != nil {
		a.fail(ctx, err)
		return nil, a
	}
	a.Result, a.Text = gjson.ParseBytes(body), strings.TrimSpace(string(body[:min(len(body), quoted)]))
	if a.Status/100 != 2 {
		a.Outcome, a.Code, a.Text = journal.Rejected, a.Result.Get("error.code").Int(), cmp.Or(a.Result.Get("error.message").String(), a.Text)
	}
	return nil, a
}

func (s *Session) address(request *http.Request, extra http.Header) {
	h := request.Header
	h.Set("Accept", eventStream)
	if request.Method != http.MethodGet {
		h.Set("Accept", "application/json, "+eventStream)
	}
	if request.Method == http.MethodPost {
		h.Set("Content-Type", "application/json")
	}
	if s.ID != "" {
		h.Set(sessionHeader, s.ID)
	}
	if s.Revision != "" {
		h.Set("Mcp-Protocol-Version", s.Revision)
	}
	maps.Copy(h, s.header)
	maps.Copy(h, extra)
	request.Host = cmp.Or(h.Get("Host"), request.Host)
}

func (s *Session) post(ctx context.Context, r Request, body []byte) Answer {
	header := http.Header{}
	if s.Revision == Modern && r.Method != "" {
		header.Set("Mcp-Method", r.Method)
		if name, ok := mcp.EncodeHeaderValue(cmp.Or(r.Params["name"], r.Params["uri"])); ok {
			header.Set("Mcp-Name", name)
		}
	}
	maps.Copy(header, r.Header)
	written, began := sync.OnceFunc(r.Written), time.Now()
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { written() }})
	stream, a := s.open(traced, http.MethodPost, s.url, body, header)
	switch {
	case stream != nil && r.ID == 0:
		stream.Close()
	case stream != nil:
		s.await(ctx, stream, r, &a, began)
	case !a.OK() || r.ID == 0:
	case replyTo(a.Result) == r.ID || a.Result.Get("error").IsObject() && replyTo(a.Result) == 0:
		a.Text = ""
		a.read(a.Result)
	default:
		if a.Outcome = journal.Lost; replyTo(a.Result) != 0 {
			s.hear(a.Result, r.Message)
		}
	}
	return a
}

// await reads a reply's stream, and the next if the server ends one early and asks to be polled.
func (s *Session) await(ctx context.Context, stream *Stream, r Request, a *Answer, began time.Time) {
	a.Outcome = journal.Lost
	for stream != nil {
		var overdue *time.Timer
		err := stream.read(func(_, data string) {
			a.FirstEvent = cmp.Or(a.FirstEvent, stream.lastEvent)
			if message := gjson.Parse(data); replyTo(message) == r.ID && overdue == nil {
				a.read(message)
				a.Took, overdue = time.Since(began), time.AfterFunc(afterReply, stream.hangUp)
			} else if message.IsObject() {
				s.hear(message, r.Message)
			}
		})
		if stream.Close(); overdue != nil {
			overdue.Stop()
			return
		}
		last := stream
		if stream = nil; err == nil && last.lastEvent != "" && s.Revision != Modern {
			select {
			case <-time.After(cmp.Or(last.retry, afterReply)):
				if stream, _ = s.Listen(ctx, last.lastEvent); stream != nil {
					stream.retry = last.retry
				}
			case <-ctx.Done():
			}
		}
		if a.Took = time.Since(began); stream == nil && cmp.Or(err, ctx.Err()) != nil {
			a.fail(ctx, cmp.Or(err, ctx.Err()))
		}
	}
}

// Listen sends a GET, which resumes after lastEvent unless that is empty. The stream is nil if none began, and ends with ctx.
func (s *Session) Listen(ctx context.Context, lastEvent string) (*Stream, Answer) {
	header := http.Header{}
	if lastEvent != "" {
		header.Set("Last-Event-Id", lastEvent)
	}
	stream, a := s.open(ctx, http.MethodGet, s.url, nil, header)
	if stream != nil {
		stream.lastEvent = lastEvent
	}
	return stream, a
}

// Delete asks the server to end the session.
func (s *Session) Delete(ctx context.Context) Answer {
	stream, a := s.open(ctx, http.MethodDelete, s.url, nil, nil)
	if stream != nil {
		stream.Close()
	}
	return a
}

func (st *Stream) content() (io.Reader, error) {
	if !strings.EqualFold(st.response.Header.Get("Content-Encoding"), "gzip") {
		return st.response.Body, nil
	}
	reader, err := gzip.NewReader(st.response.Body)
	if errors.Is(err, io.EOF) {
		return http.NoBody, nil
	}
	return reader, err
}
