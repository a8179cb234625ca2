package bare

import (
	"bufio"
	"context"
	"errors"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/results/journal"
)

// sharedStream carries all of a session's replies: a process's stdout, or the stream of HTTP+SSE.
type sharedStream struct {
	write func(context.Context, []byte) Answer
	// waiting maps a request's id to a channel with room for its reply.
	waiting sync.Map
	ended   chan struct{}
}

// Stdio returns a session on a server's pipes. Close closes both.
func Stdio(stdin, stdout *os.File, hooks Hooks) *Session {
	s := newSession(hooks)
	s.shared = &sharedStream{ended: make(chan struct{}), write: func(ctx context.Context, body []byte) Answer {
		a := Answer{Outcome: journal.OK}
		deadline, _ := ctx.Deadline()
		_ = stdin.SetWriteDeadline(deadline) // where pipes have none, Close ends the write
		if _, err := stdin.Write(append(body, '\n')); err != nil {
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
		for lines.Scan() {
			switch line := strings.TrimSpace(lines.Text()); {
			case gjson.Valid(line) && gjson.Get(line, "jsonrpc").Exists():
				s.deliver(gjson.Parse(line))
			case line != "" && hooks.Noise != nil:
				hooks.Noise(line)
			}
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
		}
		return s, a
	}
	named := make(chan string, 1)
	name := sync.OnceFunc(func() { close(named) })
	var endpoint string
	s.workers.Go(func() {
		defer close(s.shared.ended)
		defer name()
		defer stream.Close()
		_ = stream.read(func(event, data string) { // however it ends, the session is over
			if event == "endpoint" && endpoint == "" {
				endpoint = data
				name()
			} else if message := gjson.Parse(data); message.IsObject() {
				s.deliver(message)
			}
		})
	})
	<-named
	base := stream.response.Request.URL
	target, err := base.Parse(endpoint)
	if err != nil || endpoint == "" || target.Hostname() != base.Hostname() {
		a.fail(ctx, errors.New("the stream named no endpoint on its own host"))
		return s, a
	}
	s.shared.write = func(ctx context.Context, body []byte) Answer {
		stream, a := s.open(ctx, http.MethodPost, target.String(), body, nil)
		if stream != nil {
			stream.Close()
		}
		return a
	}
	return s, a
}

func (s *Session) deliver(message gjson.Result) {
	if waiter, ok := s.shared.waiting.LoadAndDelete(replyTo(message)); ok {
		waiter.(chan gjson.Result) <- message
	} else {
		s.hear(message, nil)
	}
}

func (st *sharedStream) exchange(ctx context.Context, r Request, body []byte) Answer {
	began, reply := time.Now(), make(chan gjson.Result, 1)
	if r.ID != 0 {
		st.waiting.Store(r.ID, reply)
		defer st.waiting.Delete(r.ID)
	}
	a := st.write(ctx, body)
	if r.Written(); a.OK() && r.ID != 0 {
		a = Answer{}
		select {
		case message := <-reply:
			a.read(message)
		case <-ctx.Done():
			a.fail(ctx, nil)
		case <-st.ended:
			if a.fail(ctx, errors.New("the server closed its output")); len(reply) > 0 {
				a = Answer{}
				a.read(<-reply)
			}
		}
	}
	a.Took = time.Since(began)
	return a
}
