//go:build !linux

package targets

import "github.com/shirou/gopsutil/v4/net"

var socketsOf = net.ConnectionsPid

// Outside Linux an orphan does not come to us, and no limit is free to carry a brand.

func adoptOrphans() error           { return nil }
func setBrand(int, uint64)          {}
func brandOf(int) uint64            { return 0 }
func hasDeadChild() bool            { return false }
func claimedChildren() map[int]bool { return nil }

// limitOf takes a descendant to have kept the limit that it inherited.
func limitOf(int) uint64 { return OpenFilesLimit() }

// roomForFiles is what a table that doubles would have for the files that are open now.
func roomForFiles(pid int) uint64 {
	n, _ := Descriptors(pid) // a process that has ended has none
	return 2 * uint64(n)
}
