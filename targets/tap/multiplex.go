package tap

import (
	"bytes"
	"sync"

	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results/journal"
)

// track notes a client's message on a session whose replies share one stream.
func (s *session) track(x *exchange) {
	if x.id != "" && !s.await(x) && !x.posting.Load() {
		x.end(journal.Lost, 0, "")
	}
	// A cancelled request need never be answered, so it is not kept for ever.
	if withdrawn := s.waiter(x.withdraws); withdrawn != nil {
		s.stopAwaiting(withdrawn)
		withdrawn.end(journal.HungUp, 0, "")
	}
}

// demultiplex passes on one message of a shared stream; raw is the message in
// its framing. A reply that a trap holds waits in a goroutine of held, so that
// those behind it are not delayed.
func (t *Tap) demultiplex(s *session, l *link, held *sync.WaitGroup, data, raw []byte, send func(raw []byte, flush bool) bool) {
	t.overhear(data)
	var hold func() bool
	var settle []func()
	mcpwire.Messages(data, func(message []byte) {
		x := s.waiter(replyID(message))
		if x == nil {
			return
		}
		reply := x.read(message)
		reply.Replica = s.replica
		settle = append(settle, func() {
			s.stopAwaiting(x)
			x.endWith(reply)
		})
		if hold == nil {
			hold = t.detention(x, beforeReply, l, s.over)
		}
	})
	deliver := func(raw []byte, flush bool) {
		for _, record := range settle {
			record()
		}
		send(raw, flush)
	}
	if hold == nil {
		deliver(raw, false)
		return
	}
	kept := bytes.Clone(raw)
	held.Go(func() {
		if hold() {
			deliver(kept, true)
		}
	})
}
