package pool_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/pool"
)

const uri = "file://notes"

func (r *rig) subscribe(user, uri string) *pool.Subscription {
	r.t.Helper()
	sub, err := r.pool.Client("up", user).Subscribe(r.ctx, uri)
	must(r.t, err)
	return sub
}

func (r *rig) expectUpdate(want pool.Update, subs ...*pool.Subscription) {
	r.t.Helper()
	for _, sub := range subs {
		got, err := sub.Next(r.ctx)
		must(r.t, err)
		equal(r.t, "update", got, want)
	}
}

func (r *rig) subscribes() int { return r.count("resources/subscribe", "subscriptions/listen") }

func TestSubscriptionSharesTheSessionOfCalls(t *testing.T) {
	each(t, withSessions, pool.Options{}, func(t *testing.T, r *rig) {
		_, err := r.client.Subscribe(r.ctx, "made://report")
		equal(t, "before it exists", as[*pool.RPCError](t, err).Code, -32002)
		must(t, echo(r.ctx, r.client, "create", "made://report"))
		sub := r.subscribe("ann", "made://report")
		r.publish("made://report")
		r.expectUpdate(pool.Update{URI: "made://report"}, sub)
		r.expect("initialize", 1)
	})
}

func TestSubscriberIsToldWhenItsResourceIsGoneForGood(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		must(t, echo(r.ctx, r.client, "create", "made://report"))
		sub := r.subscribe("ann", "made://report")
		r.forget()
		_, err := sub.Next(r.ctx)
		equal(t, "code", as[*pool.RPCError](t, err).Code, -32002)
	})
}

func TestSubscriptionsAreCounted(t *testing.T) {
	each(t, everyKind, pool.Options{}, func(t *testing.T, r *rig) {
		first, second := r.subscribe("ann", uri), r.subscribe(map[bool]string{false: "ann", true: "bob"}[r.kind.stdio], uri)
		equal(t, "subscribes", r.subscribes(), 1)
		first.Close()
		first.Close()
		_, err := first.Next(r.ctx)
		is(t, err, pool.ErrClosed)
		r.mustCall()
		equal(t, "still subscribed", r.publish(uri), 1)
		r.expectUpdate(pool.Update{URI: uri}, second)

		var tries atomic.Int64
		r.answerWith(func(m seen) string {
			if m.method == "resources/unsubscribe" && tries.Add(1) < 3 {
				return `"error":{"code":-32603,"message":"not now"}`
			}
			return ""
		})
		second.Close()
		if r.kind.stdio && r.kind.revision == modern {
			r.await("notifications/cancelled", 1)
			return
		}
		eventually(t, "the server to be unsubscribed", func() bool { return r.publish(uri) == 0 })
	})
}

func TestSubscriptionsSurviveWithoutACall(t *testing.T) {
	each(t, everyKind, pool.Options{}, func(t *testing.T, r *rig) {
		one, two := r.subscribe("ann", uri), r.subscribe("ann", uri)
		disturbances := []func(){r.forget, func() { must(t, r.pool.SetServer("up", r.server())) }}
		if !r.kind.stdio {
			disturbances = append(disturbances, func() { r.pool.SetToken("up", "ann", "rotated") })
		}
		for i, disturb := range disturbances {
			disturb()
			eventually(t, "a new subscribe", func() bool { return r.subscribes() == i+2 })
			r.awaitLive(1)
			eventually(t, "the server to hold it", func() bool { return r.publish(uri) == 1 })
			r.expectUpdate(pool.Update{URI: uri}, one, two)
		}
		r.pool.Revoke("up", "ann")
		_, err := one.Next(r.ctx)
		is(t, err, pool.ErrRevoked)
	})
}

func TestNotificationStreamIsReopenedAndNeverTimedOut(t *testing.T) {
	const timeout = 1500 * time.Millisecond
	each(t, append(bothWires, h2), pool.Options{HandshakeTimeout: timeout}, func(t *testing.T, r *rig) {
		var sub *pool.Subscription
		eventually(t, "a subscription", func() bool { sub, _ = r.client.Subscribe(r.ctx, uri); return sub != nil })
		streams, handshakes := r.count("GET"), r.handshakes()
		time.Sleep(timeout)
		r.expect("GET", streams)

		r.broadcast(`{"jsonrpc":"2.0","method":"notifications/resources/updated","params":{"uri":"` + uri + `/part"}}` + "\nid: 7")
		r.expectUpdate(pool.Update{URI: uri + "/part"}, sub)
		r.with(func() {
			for _, s := range r.sessions {
				if s.push = nil; s.hangUp != nil {
					s.hangUp()
				}
			}
		})
		eventually(t, "the stream to reopen", func() bool { return r.broadcast("{}") == 1 })
		equal(t, "resumed after", r.saw("GET")[streams].header.Get("Last-Event-Id"), "7")
		r.publish(uri)
		r.expectUpdate(pool.Update{URI: uri}, sub)
		equal(t, "handshakes", r.handshakes(), handshakes)
	})
}

func TestServerWithoutAStreamKeepsItsSession(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		for i, status := range []int{http.StatusMethodNotAllowed, http.StatusNotFound} {
			r.handle("GET", respond(status, ""))
			user := fmt.Sprint(status)
			_, err := r.pool.Client("up", user).Subscribe(r.ctx, uri)
			failed(t, err, status, false)
			must(t, r.as(user))
			r.expect("initialize", i+1)
		}
	})
}

func TestSlowSubscriberBlocksNobody(t *testing.T) {
	each(t, []kind{lean, standard, stdio}, pool.Options{History: 4}, func(t *testing.T, r *rig) {
		fast, slow := r.subscribe("ann", uri), r.subscribe("ann", uri)
		for range 10 {
			r.publish(uri)
			r.expectUpdate(pool.Update{URI: uri}, fast)
		}
		r.expectUpdate(pool.Update{URI: uri, Missed: 6}, slow)
		r.expectUpdate(pool.Update{URI: uri}, slow, slow, slow)
		must(t, r.pool.Shutdown(r.ctx))
		_, err := slow.Next(r.ctx)
		is(t, err, pool.ErrClosed)
	})
}
