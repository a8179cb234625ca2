package upstream

import (
	"context"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
)

// Gateway is what stands behind a set's one server, when that is the front of a gateway.
type Gateway interface {
	// Configure comes before each of its HTTP processes starts on a port, and SetUp once that listens.
	Configure(port string) error
	SetUp(ctx context.Context, port string) error
	// Calls picks from the front's tools those that are ours to call. It returns none until they are listed.
	Calls(listed []gjson.Result) []scenario.Operation
	// Silent is a call that sends nothing for that long.
	Silent(listed []gjson.Result, length time.Duration) scenario.Operation
	// SessionOf numbers the server's session that a call has just reached, or is 0. PerCall is true if it promises a new one each time.
	SessionOf(call int64) int64
	PerCall() bool
	// Spawns is true if it starts the server itself.
	Spawns() bool
	// Upsets names the faults that can strike behind it. Upset returns when one is over.
	Upsets() []string
	Upset(ctx context.Context, kind string) error
}

// Gateway is nil for any other server.
func (s *Set) Gateway() Gateway { return s.options.Gateway }
