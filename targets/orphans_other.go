//go:build !linux

package targets

import "time"

// Outside Linux an orphan goes to init, which reaps it.
const seesOrphans = false

func adoptOrphans() error           { return nil }
func setBrand(int, uint64)          {}
func brandOf(int) uint64            { return 0 }
func hasDeadChild() bool            { return false }
func claimedChildren() map[int]bool { return nil }
func reapedCPU(int) time.Duration   { return 0 }
