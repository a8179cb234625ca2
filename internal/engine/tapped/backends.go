package tapped

import (
	"time"

	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/targets/backend"
)

// behind gives backend faults their hands on the proxy.
type behind struct{ proxy *backend.Proxy }

func (b behind) Hang(host string) chaos.Trap { return b.proxy.Hang(host) }

func (b behind) Slow(host string, by time.Duration) chaos.Trap { return b.proxy.Slow(host, by) }

func (b behind) Fail(host string, status int, picks func() bool) chaos.Trap {
	return b.proxy.Fail(host, status, picks)
}

func (b behind) Reset(host string, early bool) chaos.Trap { return b.proxy.Reset(host, early) }
