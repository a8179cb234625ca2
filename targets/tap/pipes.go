package tap

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// pipes are the four ends that the tap holds for one stdio server.
type pipes struct {
	fromClient, toServer, fromServer, toClient *os.File
}

func (p *pipes) close() {
	for _, f := range []*os.File{p.fromClient, p.toServer, p.fromServer, p.toClient} {
		_ = f.Close()
	}
}

// Servers returns the pids of the stdio servers that are connected now.
func (t *Tap) Servers() []int {
	var pids []int
	for _, l := range t.openLinks() {
		if l.pid != 0 && targets.Alive(l.pid) {
			pids = append(pids, l.pid)
		}
	}
	return pids
}

// Linger keeps the end of stdin from every stdio server until the signal, so that each lives on as one with a timer would.
func (t *Tap) Linger(until <-chan struct{}) { t.lingering.Store(&until) }

func (t *Tap) observe(pid int, p *pipes) {
	// A client can hear of a death from the OS, and respawn, before the old pipes have drained.
	for _, old := range t.openLinks() {
		if !targets.Alive(old.pid) {
			old.end(journal.Lost)
		}
	}
	l := t.newLink(pid, func(bool) { p.close() })
	if l == nil {
		return
	}
	s := t.sessions.add(&session{multiplexed: true})
	t.opts.Record(journal.Event{Kind: journal.Spawned, PID: pid, Session: s.number})
	l.carry(s)

	toClient := &pipeWriter{out: bufio.NewWriterSize(p.toClient, pipeRoom)}
	over := make(chan struct{})
	defer close(over)
	t.workers.Go(func() {
		t.forwardLines(s, p, toClient)
		// The server may still answer after its input ends, so only that half closes.
		if targets.Alive(pid) {
			t.opts.Record(journal.Event{Kind: journal.Request, Method: "EOF", Session: s.number})
		}
		if until := t.lingering.Load(); until != nil {
			select {
			case <-*until:
			case <-over:
			}
		}
		_ = p.toServer.Close()
	})

	var held sync.WaitGroup
	lines := scanLines(flushing{p.fromServer, toClient})
	for lines.Scan() {
		line := lines.Bytes()
		if data := bytes.TrimSpace(line); len(data) > 0 && !bytes.Contains(data, []byte(`"jsonrpc"`)) && !mcpwire.CutShort(line) {
			t.opts.Record(journal.Event{Kind: journal.Noise, Session: s.number, Text: complaint(data)})
		}
		t.demultiplex(s, l, &held, line, line, toClient.send)
	}
	toClient.send(nil, true)
	l.end(journal.Lost)
	held.Wait()
}

func (t *Tap) forwardLines(s *session, p *pipes, toClient *pipeWriter) {
	toServer := &pipeWriter{out: bufio.NewWriterSize(p.toServer, pipeRoom)}
	defer toServer.send(nil, true)
	lines := scanLines(flushing{p.fromClient, toServer})
	for lines.Scan() {
		refused := false
		mcpwire.Messages(lines.Bytes(), func(message []byte) {
			x := t.begin(journal.Event{Session: s.number}, message)
			if refused = x.id != "" && t.refusal(x) != 0; refused {
				x.end(journal.Rejected, 0, journal.Injected)
				toClient.send(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32603,"message":"injected failure"}}`+"\n", x.id), true)
				return
			}
			s.track(x)
		})
		if !refused {
			toServer.send(lines.Bytes(), false)
		}
	}
}

const pipeRoom = 32 << 10

// scanLines keeps each line's ending, so that the peer gets the very bytes that were written.
func scanLines(from io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(from)
	lines.Buffer(make([]byte, pipeRoom), largest)
	lines.Split(mcpwire.Lines)
	return lines
}

// pipeWriter lets several goroutines write whole lines.
type pipeWriter struct {
	mu  sync.Mutex
	out *bufio.Writer
}

func (w *pipeWriter) send(raw []byte, flush bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, err := w.out.Write(raw)
	if flush {
		err = w.out.Flush()
	}
	return err == nil
}

// flushing sends what the last read produced before it waits for more.
type flushing struct {
	from io.Reader
	to   *pipeWriter
}

func (f flushing) Read(p []byte) (int, error) {
	f.to.send(nil, true)
	return f.from.Read(p)
}
