package upstream

import (
	"context"
	"time"
)

// dying is how long a process that has been told to end, or a descriptor being closed, may linger.
const dying = 2 * time.Second

// Eventually polls the OS, which announces neither a stranger's exit nor a close.
func Eventually(ctx context.Context, settled func() bool) {
	ctx, cancel := context.WithTimeout(ctx, dying)
	defer cancel()
	ticker := time.NewTicker(25 * time.Millisecond)
	defer ticker.Stop()
	for !settled() {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}
