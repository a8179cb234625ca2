package pool

import (
	"sync"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"
)

// maxCachedTools bounds the tools of which a Cache knows.
const maxCachedTools = 16384

// Cache holds what sessions have learned of one server: how it wants a session
// opened, and which of its tools' arguments go into headers. It holds no
// credential and no result. The zero value is empty and ready to use. See Server.Cache.
type Cache struct {
	era atomic.Int32 // what the last handshake found

	mu     sync.RWMutex
	marked markedArguments
}

func (c *Cache) bindings(tool string) ([]mcp.ParamHeaderBinding, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	bindings, known := c.marked[tool]
	return bindings, known
}

func (c *Cache) learn(tools markedArguments) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.marked == nil || len(c.marked) >= maxCachedTools {
		c.marked = markedArguments{}
	}
	for name, bindings := range tools {
		c.marked[name] = bindings
	}
}
