package tap

import (
	"errors"
	"net"
	"time"
)

var errDown = errors.New("the server is down: a fault is keeping it from starting")

func (t *Tap) acceptShims(listener net.Listener, meet func(shim net.Conn)) {
	t.workers.Go(func() {
		for {
			shim, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil {
				// Out of descriptors: the shim waits in the backlog until some are free.
				linger(10*time.Millisecond, nil)
				continue
			}
			t.workers.Go(func() { meet(shim) })
		}
	})
}
