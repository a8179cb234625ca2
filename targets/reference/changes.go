package reference

import (
	"cmp"
	"context"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
)

// changes counts the changes to the tool list. Streams watch it, so it need not know of any session.
type changes struct {
	// apply makes the nth change.
	apply func(n int)

	mu    sync.Mutex
	count int
	next  chan struct{} // closed at the next change
}

func (c *changes) run(ctx context.Context, args arguments) (*mcp.CallToolResult, error) {
	for range int(cmp.Or(args.number("times"), 1)) {
		c.mu.Lock()
		c.count++
		c.apply(c.count)
		close(c.next)
		c.next = make(chan struct{})
		c.mu.Unlock()
		if err := sleep(ctx, args.millis("ms")); err != nil {
			return nil, err
		}
	}
	return echo(ctx, args)
}

// take returns how many changes there have been since told, which it then moves up.
func (c *changes) take(told *int) (untold int, next <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	untold, *told = c.count-*told, c.count
	return min(untold, maxNotices), c.next
}
