//go:build !linux

package targets

// Outside Linux an orphan does not come to us, and no limit is free to carry a brand.

func adoptOrphans() error           { return nil }
func setBrand(int, uint64)          {}
func brandOf(int) uint64            { return 0 }
func hasDeadChild() bool            { return false }
func claimedChildren() map[int]bool { return nil }

// limitOf takes a descendant to have kept the limit that it inherited.
func limitOf(int) uint64 { return OpenFilesLimit() }
