package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/suspend"
)

// echo is how soon a second signal still counts as the first: timeout(1) and
// some CI runners signal a process and then its group.
const echo = 250 * time.Millisecond

// watchSignals returns a context that the first interrupt ends. The second
// ends the process.
func watchSignals(program string) (ctx context.Context, stop func()) {
	// With a handler, a write to a closed pipe is an error and not the end of the
	// process. Ignoring the signal would do too, but children would inherit that.
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(interrupts, syscall.SIGHUP)
	}

	stopSuspending := suspend.Watch()
	ctx, cancel := context.WithCancel(context.Background())
	var watchers sync.WaitGroup
	if launcher := takeLauncher(); launcher != 0 {
		watchers.Go(func() { followLauncher(ctx, launcher, cancel) })
	}
	watchers.Go(func() {
		var first time.Time
		for range interrupts {
			if first.IsZero() {
				first = time.Now()
				cancel()
			} else if time.Since(first) > echo {
				fmt.Fprintf(os.Stderr, "%s: interrupted again; stopping at once\n", program)
				os.Exit(exitInterrupted)
			}
		}
	})
	return ctx, func() {
		stopSuspending()
		signal.Stop(interrupts)
		close(interrupts)
		cancel()
		watchers.Wait()
	}
}
