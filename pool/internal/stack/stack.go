// Package stack sizes the stack of a new goroutine.
package stack

// Grow gives the caller 16 KiB at once, while there is little to copy. A goroutine that makes a request
// would otherwise double its stack three times, deep in its calls, at a tenth of the cost of a short session.
//
//go:noinline
func Grow() {
	var room [9 << 10]byte
	keep(room[:])
}

//go:noinline
func keep([]byte) {}
