package driver

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/results/journal"
)

// The commands here are a host's part in a fault.

// Rotate records the rotation once the client has it, so a call that starts later has no excuse.
func (s *service) Rotate(c Credential, _ *None) error {
	s.host.Lock()
	defer s.host.Unlock()
	g := s.keep(c)
	fresh := s.fresh[c.Upstream][c.User].Swap(false)
	s.client().SetCredential(c.Upstream, c.User, g.source)
	s.fresh[c.Upstream][c.User].Store(fresh)
	s.note(journal.Event{Kind: journal.Rotated, Upstream: c.Upstream, User: c.User, Grant: c.Grant})
	return nil
}

// stretch bounds how far a cancellation window grows under a light load.
const stretch = 3 * time.Second

// Cancel returns the number of calls that it hit.
func (s *service) Cancel(c Cancellation, hits *int64) error {
	window := &cancelWindow{Cancellation: c, enough: make(chan struct{})}
	s.window.Store(window)
	pause(s.ctx, c.Window)
	select {
	case <-window.enough:
	case <-time.After(stretch):
	case <-s.ctx.Done():
	}
	s.window.Store(nil)
	*hits = window.hits.Load()
	// The tap goes on holding replies until this returns, and the last doomed calls have yet to be cancelled.
	pause(s.ctx, c.Latest)
	return nil
}

func (s *service) Reconfigure(q Question, _ *None) error {
	s.host.Lock()
	defer s.host.Unlock()
	s.note(journal.Event{Kind: journal.Reconfigured, Upstream: q.Upstream})
	return s.client().Reconfigure(q.Upstream, q.Remove)
}

// Shutdown closes the client under load. A new one takes the calls that follow.
func (s *service) Shutdown(None, *None) error {
	s.note(journal.Event{Kind: journal.ShutdownBegan})
	old, err := s.replaceClient()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(s.ctx, s.plan.Timeout+closing)
	defer cancel()
	// The calls that it cut short are the evidence.
	_ = (*old).Close(ctx)
	return nil
}

// ListTools asks as the user who was served last, whose session is known to be the new one.
// It tries a few times, since another fault may be in the way.
func (s *service) ListTools(q Question, _ *None) error {
	for range 20 {
		ctx, cancel := context.WithTimeout(s.ctx, s.plan.Timeout)
		_, tools, err := s.client().Discover(ctx, q.Upstream, int(s.lastServed[q.Upstream].Load()), true)
		cancel()
		if err == nil {
			var names []string
			for _, tool := range tools {
				names = append(names, tool.Name)
			}
			s.note(journal.Event{Kind: journal.Catalogue, Upstream: q.Upstream, Text: strings.Join(names, " ")})
			break
		}
		if errors.Is(ctx.Err(), context.DeadlineExceeded) || !pause(s.ctx, resubscribeAfter) {
			break
		}
	}
	return nil
}
