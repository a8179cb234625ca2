package httpx

import (
	"context"
	"sync"
)

// hooks lets an exchange's contexts interrupt it. Hooking a context costs a
// twentieth of a call, so a context that comes twice in a row stays hooked.
type hooks struct {
	interrupt func()
	onEnd     func() // a method value, made once

	mu          sync.Mutex
	slots       [2]hook
	armed       bool
	interrupted bool
}

type hook struct {
	done    <-chan struct{}
	unhook  func() bool
	repeats bool
}

func (h *hook) release() {
	if h.unhook != nil {
		h.unhook()
		h.unhook = nil
	}
}

func (h *hooks) init(interrupt func()) { h.interrupt, h.onEnd = interrupt, h.check }

// arm begins an exchange. Either context may be nil.
func (h *hooks) arm(contexts [2]context.Context) {
	h.mu.Lock()
	for i, ctx := range contexts {
		var done <-chan struct{}
		if ctx != nil {
			done = ctx.Done()
		}
		slot := &h.slots[i]
		if slot.repeats = done == slot.done; !slot.repeats {
			slot.release()
			slot.done = done
		}
		if done != nil && slot.unhook == nil {
			slot.unhook = context.AfterFunc(ctx, h.onEnd)
		}
	}
	h.armed = true
	h.mu.Unlock()
	h.check() // a kept hook may have fired while nothing was armed
}

// check looks at the contexts itself, because it may be the late call of an earlier exchange's hook.
func (h *hooks) check() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := range h.slots {
		select {
		case <-h.slots[i].done:
			if h.armed {
				h.interrupted = true
				h.interrupt()
			}
		default:
		}
	}
}

// disarm ends an exchange, and reports whether it was left alone.
func (h *hooks) disarm() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.armed = false
	for i := range h.slots {
		if slot := &h.slots[i]; !slot.repeats {
			slot.release()
		}
	}
	return !h.interrupted
}

// release leaves no context hooked.
func (h *hooks) release() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.armed = false
	for i := range h.slots {
		h.slots[i].release()
	}
}
