//go:build linux

package defects

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/oauth2"

	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/pool"
)

// defect names a client by what is wrong with it.
type defect string

const (
	soundPool  defect = "sound-pool"
	soundPlain defect = "sound-plain"
)

// Defects of a host that misuses the real pool.
const (
	sessionPerCall  defect = "session-per-call"
	forgetsCalls    defect = "forgets-calls-in-flight"
	usersShareToken defect = "users-share-a-token"
	resends         defect = "resends-after-reset"
	capturesToken   defect = "token-captured-at-connect"
	secondSession   defect = "second-session"
	cachesTools     defect = "cached-list"
	exitsAtOnce     defect = "exits-at-once"
)

// Defects that switch a line of the plain client.
const (
	everyCallerRenews  defect = "every-caller-reinitializes"
	keepsDeadSession   defect = "keeps-dead-session"
	evictsUnderCall    defect = "evicts-under-a-call"
	cancelCloses       defect = "cancel-closes-session"
	siblingsFail       defect = "siblings-404s-surface"
	listenerOutlives   defect = "listener-outlives-session"
	tokenInStdioKey    defect = "token-in-stdio-key"
	closeDuringConnect defect = "close-during-connect"
	killsOnlyWrapper   defect = "kills-only-the-wrapper"
	bodyNotClosed      defect = "body-not-closed"
	abandonsOldEntry   defect = "rotation-abandons-entry"
	neverReuses        defect = "pool-never-used"
	reusesIDs          defect = "request-ids-reused"
	usersShareSession  defect = "users-share-a-session"
	refreshStorm       defect = "refresh-storm"
	tiedHandshake      defect = "handshake-tied-to-caller"
	silentCancel       defect = "cancel-never-sent"
	staleSessionID     defect = "stale-session-header"
	staleRevision      defect = "stale-revision-header"
	tightLoop          defect = "tight-reconnect-loop"
	noReplay           defect = "no-replay"
)

func (d defect) holdsThePool() bool {
	return slices.Contains([]defect{sessionPerCall, forgetsCalls, usersShareToken, resends, capturesToken, secondSession, cachesTools, exitsAtOnce}, d)
}

func (d defect) newClient(plan driver.Plan, servers []pool.Server) (driver.Client, error) {
	plan.PerCall = plan.PerCall || d == sessionPerCall
	switch {
	case d == soundPool, d == sessionPerCall:
		return driver.NewClient(plan, servers)
	case d.holdsThePool():
		first, err := driver.NewClient(plan, servers)
		second, secondErr := driver.NewClient(plan, servers)
		return &host{Client: first, second: second, defect: d}, errors.Join(err, secondErr)
	}
	return newPlain(d, servers[0]), nil
}

// host uses the real pool wrongly.
type host struct {
	driver.Client
	defect   defect
	second   driver.Client
	captured sync.Map
	tools    atomic.Pointer[[]mcp.Tool]
}

func (h *host) Discover(ctx context.Context, upstream, user int, list bool) (pool.Info, []mcp.Tool, error) {
	info, tools, err := h.Client.Discover(ctx, upstream, user, list)
	if h.defect == cachesTools && list && err == nil {
		h.tools.CompareAndSwap(nil, &tools)
		return info, *h.tools.Load(), nil
	}
	return info, tools, err
}

func (h *host) Do(ctx context.Context, upstream, user int, req pool.Request, buf []byte) ([]byte, error) {
	if h.defect == usersShareToken {
		user = 0
	}
	req.Idempotent = req.Idempotent || h.defect == resends
	buf, err := h.Client.Do(ctx, upstream, user, req, buf)
	if lost, ok := errors.AsType[*pool.TransportError](err); ok && lost.MayHaveRun && h.defect == forgetsCalls {
		<-ctx.Done()
		return buf, ctx.Err()
	}
	return buf, err
}

func (h *host) Listen(ctx context.Context, upstream, user int, uri string, updated func()) error {
	if h.defect == secondSession {
		return h.second.Listen(ctx, upstream, user, uri, updated)
	}
	return h.Client.Listen(ctx, upstream, user, uri, updated)
}

func (h *host) SetCredential(upstream, user int, source func() oauth2.TokenSource) {
	if _, again := h.captured.LoadOrStore(user, true); again && h.defect == capturesToken {
		return
	}
	h.Client.SetCredential(upstream, user, source)
	h.second.SetCredential(upstream, user, source)
}

func (h *host) Close(ctx context.Context) error {
	if h.defect == exitsAtOnce {
		over, cancel := context.WithCancel(ctx)
		cancel()
		// Its error only says that there was no time to drain.
		_ = h.Client.Close(over)
		return h.second.Close(ctx)
	}
	return errors.Join(h.Client.Close(ctx), h.second.Close(ctx))
}
