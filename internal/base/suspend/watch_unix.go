//go:build unix

package suspend

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// Watch answers Ctrl-Z until stop is called.
func Watch() (stop func()) {
	if signal.Ignored(syscall.SIGTSTP) {
		return func() {}
	}
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGTSTP)
	var watching sync.WaitGroup
	watching.Go(func() {
		for range asked {
			suspend()
		}
	})
	return func() {
		signal.Stop(asked)
		close(asked)
		watching.Wait()
	}
}

// suspend returns once this process has been continued.
func suspend() {
	mu.Lock()
	defer mu.Unlock()
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	// A child that has just ended needs no signal.
	for pid := range children {
		_ = syscall.Kill(pid, syscall.SIGSTOP)
	}
	if syscall.Kill(os.Getpid(), syscall.SIGSTOP) == nil {
		<-continued
	}
	for pid := range children {
		_ = syscall.Kill(pid, syscall.SIGCONT)
	}
}
