// Package suspend passes Ctrl-Z on to children that the terminal does not
// reach, since they lead process groups of their own.
package suspend

import (
	"sync"
)

var (
	mu       sync.Mutex
	children = map[int]bool{}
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
