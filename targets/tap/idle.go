package tap

import (
	"net"

	"github.com/mcpquake/mcpquake/results/journal"
)

// WatchIdle returns a function that silences each connection on which no byte has
// moved since, and returns their number. As when a balancer forgets a flow, nothing
// more reaches the client, not even a close, and the next thing that it sends is reset.
func (t *Tap) WatchIdle() (cut func() int) {
	watched := t.openLinks()
	for _, l := range watched {
		l.stirred.Store(false)
	}
	return func() (n int) {
		for _, l := range watched {
			if !l.stirred.Load() && l.silence() {
				n++
			}
		}
		return n
	}
}

func (l *link) silence() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended || l.silent.Swap(true) {
		return false
	}
	if len(l.posts) == 0 {
		l.tap.opts.Record(journal.Event{Kind: journal.Silenced, Conn: l.number})
	}
	for p := range l.posts {
		e := p.exchanges[len(p.exchanges)-1].event
		e.Kind = journal.Silenced
		l.tap.opts.Record(e)
	}
	return true
}

// half is the client's or the upstream's side of a link that can be silenced.
type half struct {
	net.Conn
	link   *link
	client bool
}

func (h half) Read(p []byte) (int, error) {
	n, err := h.Conn.Read(p)
	h.link.stirred.Store(true)
	switch {
	case !h.link.silent.Load():
		return n, err
	case !h.client:
		<-h.link.gone
	case n > 0:
		h.link.cut()
	}
	return 0, net.ErrClosed
}
