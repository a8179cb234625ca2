package bare

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results/journal"
)

// sharedStream carries all of a session's replies: a process's stdout, or the stream of HTTP+SSE.
type sharedStream struct {
	write func(ctx context.Context, body []byte, header http.Header) Answer
	// waiting maps a request's id to a channel with room for its reply.
	waiting sync.Map
	ended   chan struct{}
	// cause, if set before ended is closed, is why we stopped reading.
	cause error
	// deaf, if set, is until when nothing more is read.
	deaf atomic.Pointer[time.Time]
}

// Stdio returns a session on a server's pipes. Close closes both.
func Stdio(stdin, stdout *os.File, hooks Hooks) *Session {
	s := newSession(hooks)
	s.shared = &sharedStream{ended: make(chan struct{}), write: func(ctx context.Context, body []byte, _ http.Header) Answer {
		a := Answer{Outcome: journal.OK}
		deadline, _ := ctx.Deadline()
		_ = stdin.SetWriteDeadline(deadline) // where pipes have none, Close ends the write
		_, err := stdin.Write(append(body, '\n'))
		if errors.Is(err, os.ErrDeadlineExceeded) {
			a.Outcome = journal.TimedOut
		} else if err != nil {
			a.fail(ctx, err)
		}
		return a
	}}
	s.workers.Go(func() {
		<-s.life.Done()
		_, _ = stdin.Close(), stdout.Close()
	})
	s.workers.Go(func() {
		defer close(s.shared.ended)
		lines := bufio.NewScanner(stdout)
		lines.Buffer(nil, largest)
		lines.Split(mcpwire.Lines)
		for lines.Scan() {
			switch line := bytes.TrimSpace(lines.Bytes()); {
			case gjson.ValidBytes(line) && (gjson.GetBytes(line, "jsonrpc").Exists() || gjson.GetBytes(line, "0.jsonrpc").Exists()):
				s.split(line, s.deliver)
			case len(line) > 0 && hooks.Noise != nil && !mcpwire.CutShort(lines.Bytes()):
				hooks.Noise(string(line))
			}
		}
		if errors.Is(lines.Err(), bufio.ErrTooLong) {
			s.shared.cause = errTooLarge
		}
	})
	return s
}

// SSE returns a session over HTTP+SSE, once the stream has named its endpoint. The caller closes it, whatever the answer.
func SSE(ctx context.Context, transport http.RoundTripper, url string, header http.Header, hooks Hooks) (*Session, Answer) {
	s := HTTP(transport, url, header, hooks)
	s.shared = &sharedStream{ended: make(chan struct{})}
	defer context.AfterFunc(ctx, s.end)()
	stream, a := s.open(s.life, http.MethodGet, url, nil, nil)
	if stream == nil {
		if a.OK() {
			a.Outcome = journal.Lost
		} else if ctx.Err() != nil {
			a.fail(ctx, nil)
		}
		return s, a
	}
	named := make(chan struct{})
	name := sync.OnceFunc(func() { close(named) })
	var endpoint string
	s.workers.Go(func() {
		defer close(s.shared.ended)
		defer name()
		defer stream.Close()
		_ = stream.read(func(e mcpwire.Event) { // however it ends, the session is over
			if e.Name == "endpoint" && endpoint == "" {
				endpoint = string(e.Data)
				name()
			} else if e.IsMessage() {
				s.split(e.Data, s.deliver)
			}
		})
		if stream.overflowed {
			s.shared.cause = errTooLarge
		}
	})
	<-named
	base := stream.response.Request.URL
	target, err := base.Parse(endpoint)
	if err != nil || endpoint == "" {
		a.fail(ctx, errors.New("the stream named no endpoint"))
		return s, a
	}
	if why := mcpwire.Elsewhere(base, target); why != nil {
		a.Outcome, a.Text = journal.Broken, fmt.Sprintf("the stream's endpoint cannot be used: %v", why)
		return s, a
	}
	s.shared.write = func(ctx context.Context, body []byte, header http.Header) Answer {
		stream, a := s.open(ctx, http.MethodPost, target.String(), body, header)
		if stream != nil {
			stream.Close()
		}
		a.Stale = a.Status == http.StatusNotFound
		return a
	}
	return s, a
}

// SpeaksSSE takes the refusal of an initialize over streamable HTTP, and reports
// whether the URL serves HTTP+SSE instead. The protocol tells clients to try that.
func (s *Session) SpeaksSSE(ctx context.Context, refusal Answer) bool {
	modern := slices.Contains([]int64{mcpwire.HeaderMismatch, mcpwire.MissingCapability, mcpwire.UnsupportedVersion}, refusal.Code)
	if modern || !slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed}, refusal.Status) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	older, a := SSE(ctx, s.client.Transport, s.url, s.header, Hooks{Token: s.hooks.Token})
	older.Close()
	return a.OK()
}

// Ended reports whether the one stream of a session on stdio or HTTP+SSE has.
func (s *Session) Ended() bool {
	if s.shared == nil {
		return false
	}
	select {
	case <-s.shared.ended:
		return true
	default:
		return false
	}
}

// Stall has a session on stdio or HTTP+SSE stop reading for that long, from the next message on.
func (s *Session) Stall(length time.Duration) { s.shared.deaf.Store(new(time.Now().Add(length))) }

func (s *Session) deliver(h Heard) {
	if until := s.shared.deaf.Swap(nil); until != nil {
		wait(s.life, time.Until(*until))
	}
	if waiter, ok := s.shared.waiting.LoadAndDelete(replyTo(h.Message)); ok {
		waiter.(chan Heard) <- h
	} else {
		s.hear(h, nil)
	}
}

func (s *Session) exchange(ctx context.Context, r Request, body []byte) Answer {
	st, began, reply := s.shared, time.Now(), make(chan Heard, 1)
	if r.ID != 0 {
		st.waiting.Store(r.ID, reply)
		defer st.waiting.Delete(r.ID)
	}
	a := st.write(ctx, body, r.Header)
	r.Written()
	if a.OK() && r.ID != 0 {
		a = Answer{}
		select {
		case h := <-reply:
			s.settle(&a, r, h)
		case <-ctx.Done():
			a.fail(ctx, nil)
		case <-st.ended:
			if len(reply) > 0 {
				s.settle(&a, r, <-reply)
			} else {
				a.fail(ctx, cmp.Or(st.cause, errors.New("the server closed its output")))
			}
		}
	}
	a.Took = time.Since(began)
	return a
}
