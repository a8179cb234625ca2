package pool

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/pool/internal/wire"
)

const maxPages = 1000

// A listing is named by its capability, its method's prefix and its result's member alike.
type listing string

const (
	toolList     listing = "tools"
	resourceList listing = "resources"
	promptList   listing = "prompts"
)

// catalog is what one session knows of the server's lists.
type catalog struct {
	marked   atomic.Pointer[markedArguments]
	learning chan struct{} // held while marked is refreshed

	mu      sync.Mutex
	asked   map[listing]bool
	items   map[listing][]json.RawMessage
	changes int // a list fetched across a change is not kept
}

func (c *catalog) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.items = nil
	c.changes++
}

// list returns every item of a list. It is cached only while a change would be
// heard of, and only from the second asking, since hearing can cost a stream.
func (s *session) list(ctx context.Context, kind listing) ([]json.RawMessage, error) {
	c := &s.catalog
	c.mu.Lock()
	items, cached := c.items[kind]
	again, changes := c.asked[kind], c.changes
	if c.asked == nil {
		c.asked = map[listing]bool{}
	}
	c.asked[kind] = true
	c.mu.Unlock()
	if cached {
		return items, nil
	}
	keep := again && !s.modern && gjson.GetBytes(s.greeting, "capabilities."+string(kind)+".listChanged").Bool() && s.hearing(ctx)
	items, err := s.fetch(ctx, kind)
	if err != nil {
		return nil, err
	}
	if s.modern && kind == toolList && s.entry.upstream.endpoint != nil {
		items = s.usable(items)
		marked := findMarked(items)
		s.entry.upstream.cache.learn(marked)
		c.marked.Store(&marked)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if keep && c.changes == changes {
		if c.items == nil {
			c.items = map[listing][]json.RawMessage{}
		}
		c.items[kind] = items
	}
	return items, nil
}

// hearing starts the notification stream, and reports whether it is open already.
func (s *session) hearing(ctx context.Context) bool {
	now, cancel := context.WithCancel(ctx)
	cancel()
	return s.wire.Listen(now) == nil
}

func itemsOf(page []byte, kind listing) (items []json.RawMessage) {
	for _, item := range gjson.GetBytes(page, string(kind)).Array() {
		items = append(items, json.RawMessage(item.Raw))
	}
	return items
}

// fetch walks the pages. It stays on one session, outside which a cursor means nothing.
func (s *session) fetch(ctx context.Context, kind listing) (items []json.RawMessage, _ error) {
	call := wire.Call{Method: string(kind) + "/list"}
	limit, size := s.entry.pool.opts.MaxMessageBytes, 0
	for seen := map[string]bool{}; ; {
		page, err := s.call(ctx, call, nil)
		if err != nil {
			return nil, err
		}
		items = append(items, itemsOf(page, kind)...)
		cursor := gjson.GetBytes(page, "nextCursor")
		switch size += len(page); {
		case cursor.Type != gjson.String, cursor.Str == "" && !s.modern:
			return items, nil
		case seen[cursor.Str]:
			return nil, fmt.Errorf("pool: %s never ends: the server repeats a cursor", call.Method)
		case len(seen)+1 == maxPages || size > limit:
			return nil, fmt.Errorf("pool: %s is over the limit of %d pages or %d bytes", call.Method, maxPages, limit)
		}
		seen[cursor.Str] = true
		call.Params = encode(object{"cursor": cursor.Str})
	}
}
