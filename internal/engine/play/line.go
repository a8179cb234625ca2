package play

import (
	"context"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Line is a user's lasting connection, for measurements that are not about sessions. As a host would,
// it opens a new session in place of one that is lost. It is safe for concurrent use, and its owner closes it.
type Line struct {
	// Opened, if set, gets each session before any request does, with the server's greeting.
	Opened func(c *Client, greeting gjson.Result)

	player   *Player
	revision string
	user     int
	// turn is held by whoever opens a session or reads current.
	turn    chan struct{}
	current *Client
	// lost are the earlier sessions, on which calls may still be running.
	lost     []*Client
	withdraw sync.WaitGroup
}

// Line opens no session yet.
func (p *Player) Line(revision string, user int) *Line {
	return &Line{player: p, revision: revision, user: user, turn: make(chan struct{}, 1)}
}

// Session returns a session other than stale, which may be nil. Without one, the answer says why.
func (l *Line) Session(ctx context.Context, stale *Client) (*Client, bare.Answer) {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return nil, bare.Unanswered(ctx)
	}
	if l.current != nil && (l.current == stale || l.current.Ended()) {
		l.lost, l.current = append(l.lost, l.current), nil
	}
	if l.current == nil {
		c, answer, err := l.player.Open(ctx, l.revision, l.user)
		if err != nil {
			answer.Text, answer.Unsent = err.Error(), true
			return nil, answer
		}
		if l.Opened != nil {
			l.Opened(c, answer.Result)
		}
		l.current = c
	}
	return l.current, bare.Answer{Outcome: journal.OK}
}

// with calls f again, on a new session, if the first no longer exists. The request then cannot have run.
func (l *Line) with(ctx context.Context, f func(*Client) bare.Answer) bare.Answer {
	var stale *Client
	for {
		c, answer := l.Session(ctx, stale)
		if c != nil {
			answer = f(c)
		}
		if c == nil || !answer.Stale || stale != nil {
			return answer
		}
		stale = c
	}
}

// Do sends a request. If ctx ends first, the server is told.
func (l *Line) Do(ctx context.Context, request bare.Request) bare.Answer {
	return l.with(ctx, func(c *Client) bare.Answer {
		request.ID = bare.NextID()
		answer := c.Do(ctx, request)
		// On 2026-07-28 over HTTP, hanging up has told it.
		if gaveUp := answer.Outcome == journal.TimedOut || answer.Outcome == journal.Cancelled; gaveUp && (c.Revision != bare.Modern || !c.Streamable()) {
			l.withdraw.Go(func() {
				brief, cancel := context.WithTimeout(context.Background(), time.Second)
				defer cancel()
				c.Notify(brief, "notifications/cancelled", bare.Object{"requestId": request.ID})
			})
		}
		return answer
	})
}

// Tools returns those on every page.
func (l *Line) Tools(ctx context.Context) (tools []gjson.Result, answer bare.Answer) {
	answer = l.with(ctx, func(c *Client) bare.Answer {
		tools, answer = c.List(ctx, "tools")
		return answer
	})
	return tools, answer
}

// Close ends its sessions. No request may be under way.
func (l *Line) Close() {
	l.withdraw.Wait()
	for _, c := range append(l.lost, l.current) {
		c.Release()
	}
	l.lost, l.current = nil, nil
}
