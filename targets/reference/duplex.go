package reference

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// An outlet writes messages from many goroutines to one stream. Writers that
// queue up share a flush.
type outlet struct {
	before, after string // the frame around each message
	flushed       func()
	waiting       atomic.Int64

	mu  sync.Mutex
	out *bufio.Writer // nil once closed
}

func (o *outlet) send(message any) {
	encoded := encode(message)
	o.waiting.Add(1)
	o.mu.Lock()
	defer o.mu.Unlock()
	last := o.waiting.Add(-1) == 0
	if o.out == nil {
		return
	}
	// A write fails when the client has gone, which the reading side notices.
	_, _ = o.out.WriteString(o.before)
	_, _ = o.out.Write(encoded)
	_, _ = o.out.WriteString(o.after)
	if last && o.out.Flush() == nil {
		o.flushed()
	}
}

// keepAlive sends a comment now and then, so that a gateway that only relays is not blamed for a quiet stream. stop closes the outlet.
func (o *outlet) keepAlive() (stop func()) {
	const every = 15 * time.Second
	var timer *time.Timer
	o.mu.Lock()
	defer o.mu.Unlock()
	timer = time.AfterFunc(every, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.out == nil {
			return
		}
		_, _ = o.out.WriteString(":\n\n")
		if o.out.Flush() == nil {
			o.flushed()
			timer.Reset(every)
		}
	})
	return func() {
		o.close()
		timer.Stop()
	}
}

func (o *outlet) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	_ = o.out.Flush()
	o.out = nil
}

func encode(message any) []byte {
	encoded, err := json.Marshal(message)
	if err != nil {
		panic(fmt.Sprintf("encode a reply: %v", err)) // replies hold only what was decoded from JSON
	}
	return encoded
}

// A duplex is a session whose replies all share one stream: stdio, or HTTP+SSE.
type duplex struct {
	*session
	core *core
	out  *outlet

	gate     sync.Mutex
	draining bool
	work     sync.WaitGroup // added to only under gate, before draining
}

// accept starts answering a message. It reports false once the drain has begun.
func (d *duplex) accept(raw []byte) bool {
	d.gate.Lock()
	defer d.gate.Unlock()
	if d.draining {
		return false
	}
	answer := d.core.admit(d.session, peek(raw), d.out.send)
	d.work.Go(func() {
		if reply := answer(); reply != nil {
			d.out.send(reply)
		}
	})
	return true
}

// run publishes updates until the session ends or the server stops, and then
// waits for the calls in flight.
func (d *duplex) run() {
	d.publish(d.core.stopping, nil, d.out.send)
	d.gate.Lock()
	d.draining = true
	d.gate.Unlock()
	d.work.Wait()
	d.out.close()
}

func (c *core) serveStdio() error {
	out := &outlet{after: "\n", out: bufio.NewWriterSize(c.Stdout, 64<<10), flushed: func() {}}
	d := &duplex{session: c.newSession(c.life), core: c, out: out}
	// A read or write of stdio cannot be interrupted: if one blocks, its
	// goroutine ends with the pipe or the process.
	failed, drained := make(chan error, 1), make(chan struct{})
	go func() {
		failed <- d.readLines(c.Stdin)
		c.stop()
	}()
	go func() {
		d.run()
		close(drained)
	}()
	<-c.stopping.Done()
	select {
	case <-drained:
	case <-time.After(drainLimit):
	}
	select {
	case err := <-failed:
		return err
	default:
		return nil
	}
}

func (d *duplex) readLines(in io.Reader) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(make([]byte, 64<<10), maxRequest)
	for lines.Scan() {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 && !d.accept(bytes.Clone(line)) {
			return nil
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("read stdin (a message may be up to %d MiB): %w", maxRequest>>20, err)
	}
	return nil
}
