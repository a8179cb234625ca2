// Package suspend passes Ctrl-Z on to children that the terminal does not
// reach, since they lead process groups of their own.
package suspend

import (
	"sync"
	"sync/atomic"
)

var (
	mu       sync.Mutex
	children = map[int]bool{}
	times    atomic.Int64
)

// Include makes a child stop and go on with this process, until exclude is called.
func Include(pid int) (exclude func()) {
	mu.Lock()
	defer mu.Unlock()
	children[pid] = true
	return func() {
		mu.Lock()
		defer mu.Unlock()
		delete(children, pid)
	}
}

// Times counts the suspensions so far. It rises before each one.
func Times() int64 { return times.Load() }
