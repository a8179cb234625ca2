package wire

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/mcpquake/mcpquake/pool/internal/retry"
	"github.com/mcpquake/mcpquake/pool/internal/rpc"
)

const (
	choreTimeout  = 5 * time.Second  // for one cancellation or DELETE
	choreLifetime = 30 * time.Second // for the same, with its queueing and retries
	// maxLastTries bounds the tries of a chore once the host is leaving.
	maxLastTries = 4
)

var errUnreachable = errors.New("the server is unreachable")

// chore runs a request that no caller waits for. It is safe to repeat, so it is
// tried again if it is lost. After a rotation the old token may be refused, and
// then the new one serves.
func (l *link) chore(ctx context.Context, send func(context.Context, Auth) *Failure) *Failure {
	ctx, cancel := context.WithTimeout(ctx, choreLifetime)
	defer cancel()
	var backoff retry.Backoff
	for auth, lastTries := l.auth, 0; ; {
		leaving := l.Leaving.Load()
		f := l.tryChore(ctx, auth, send)
		if f == nil {
			return nil
		}
		if leaving {
			lastTries++
		}
		unreachable := f.Status == 0 && !f.MayHaveRun
		switch {
		case (f.Status == http.StatusUnauthorized || f.noToken) && auth.Successor() != nil:
			auth = auth.Successor()
		case !f.passing(), lastTries == maxLastTries, leaving && (unreachable || errors.Is(f, context.DeadlineExceeded)):
			return f
		case retry.Sleep(ctx, backoff.Next()) != nil:
			return f
		}
	}
}

func (l *link) tryChore(ctx context.Context, auth Auth, send func(context.Context, Auth) *Failure) *Failure {
	e := l.endpoint
	failures := e.failedChores.Load()
	select {
	case e.chores <- struct{}{}:
		defer func() { <-e.chores }()
	case <-ctx.Done():
		return &Failure{Err: ctx.Err()}
	}
	// Those that queued during a failed attempt share its outcome, like any waiting caller.
	if e.failedChores.Load() != failures && e.client.Down() {
		return &Failure{Err: errUnreachable}
	}
	ctx, cancel := context.WithTimeout(ctx, choreTimeout)
	defer cancel()
	f := send(ctx, auth)
	if f != nil && f.Status == 0 && !f.MayHaveRun && !f.noToken {
		e.failedChores.Add(1)
	}
	return f
}

// passing reports whether the same request may fare better later.
func (f *Failure) passing() bool {
	switch f.Status {
	case 0, http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}

// withdraw sends the cancellation of a request, in the background.
func (l *link) withdraw(id int64, post func(context.Context, Auth, []byte) *Failure) {
	l.choring.Go(func() {
		message := rpc.Cancellation(id)
		f := l.chore(l.chores, func(ctx context.Context, auth Auth) *Failure { return post(ctx, auth, message) })
		if f != nil && l.Leaving.Load() && errors.Is(f, context.DeadlineExceeded) {
			l.endChores(f) // the server is frozen, and the rest would each wait as long
		}
	})
}

// finishChores waits for the cancellations, which must precede the session's end.
func (l *link) finishChores(ctx context.Context) {
	unhook := context.AfterFunc(ctx, func() { l.endChores(errClosed) })
	l.choring.Wait()
	unhook()
	l.endChores(errClosed)
	l.endCalls(errClosed)
}
