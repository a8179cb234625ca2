package driver

import (
	"sync"

	"github.com/mcpquake/mcpquake/results/journal"
)

// outbox holds events until the runner polls. Calls spread over its shards, so they share no lock.
type outbox struct {
	clock  Clock
	shards [16]struct {
		sync.Mutex
		events []journal.Event
		// Keeps neighbouring shards off one cache line.
		_ [32]byte
	}
}

// record stamps under the lock, so that a drain misses no event older than itself.
func (o *outbox) record(e journal.Event) {
	shard := &o.shards[e.Call%int64(len(o.shards))]
	shard.Lock()
	defer shard.Unlock()
	e.At = o.clock.Now()
	shard.events = append(shard.events, e)
}

func (o *outbox) drain(news *News) {
	news.Until = o.clock.Now()
	for i := range o.shards {
		shard := &o.shards[i]
		shard.Lock()
		news.Events = append(news.Events, shard.events...)
		shard.events = shard.events[:0]
		shard.Unlock()
	}
}
