package wire

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/mcpquake/mcpquake/pool/internal/retry"
	"github.com/mcpquake/mcpquake/pool/internal/rpc"
	"github.com/mcpquake/mcpquake/pool/internal/stack"
)

const (
	cleanupTimeout  = 5 * time.Second  // for one cancellation or DELETE
	cleanupLifetime = 30 * time.Second // for the same, with its queueing and retries
	// maxLastTries bounds the tries of a cleanup once the host is shutting down.
	maxLastTries = 4
)

var errUnreachable = errors.New("the server is unreachable")

// cleanUp runs a request that no caller waits for. It is safe to repeat, so it is
// tried again if it is lost. After a rotation the old token may be refused, and
// then the new one serves.
func (l *link) cleanUp(ctx context.Context, send func(context.Context, Auth) *Failure) *Failure {
	ctx, cancel := context.WithTimeout(ctx, cleanupLifetime)
	defer cancel()
	var backoff retry.Backoff
	for auth, lastTries := l.auth, 0; ; {
		shuttingDown := l.ShuttingDown.Load()
		f := l.tryCleanup(ctx, auth, send)
		if f == nil {
			return nil
		}
		if shuttingDown {
			lastTries++
		}
		unreachable := f.Status == 0 && !f.MayHaveRun
		switch {
		case (f.Status == http.StatusUnauthorized || f.noToken) && auth.Successor() != nil:
			auth = auth.Successor()
		case !f.Temporary(), lastTries == maxLastTries, shuttingDown && (unreachable || errors.Is(f, context.DeadlineExceeded)):
			return f
		case retry.Sleep(ctx, backoff.Next()) != nil:
			return f
		}
	}
}

func (l *link) tryCleanup(ctx context.Context, auth Auth, send func(context.Context, Auth) *Failure) *Failure {
	e := l.endpoint
	failures := e.failedCleanups.Load()
	select {
	case e.cleanups <- struct{}{}:
		defer func() { <-e.cleanups }()
		// Only now, since thousands may wait here at a shutdown.
		stack.Grow()
	case <-ctx.Done():
		return &Failure{Err: ctx.Err()}
	}
	// Those that queued during a failed attempt share its outcome, like any waiting caller.
	if e.failedCleanups.Load() != failures && e.client.Down() {
		return &Failure{Err: errUnreachable}
	}
	ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
	defer cancel()
	f := send(ctx, auth)
	if f != nil && f.Status == 0 && !f.MayHaveRun && !f.noToken {
		e.failedCleanups.Add(1)
	}
	return f
}

// Temporary reports whether the same request may fare better later.
func (f *Failure) Temporary() bool {
	switch f.Status {
	case 0, http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}

// withdraw sends the cancellation of a request, in the background.
func (l *link) withdraw(id int64, post func(context.Context, Auth, []byte) *Failure) {
	l.cleaning.Go(func() {
		message := rpc.Cancellation(id)
		f := l.cleanUp(l.cleanups, func(ctx context.Context, auth Auth) *Failure { return post(ctx, auth, message) })
		if f != nil && l.ShuttingDown.Load() && errors.Is(f, context.DeadlineExceeded) {
			l.endCleanups(f) // the server is frozen, and the rest would each wait as long
		}
	})
}

// finishCleanups waits for the cancellations, which must precede the session's end.
func (l *link) finishCleanups() {
	l.cleaning.Wait()
	l.endCleanups(errClosed)
	l.endCalls(errClosed)
}
