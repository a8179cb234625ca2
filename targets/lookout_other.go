//go:build !linux

package targets

// Outside Linux there is no short way to a process's children or sockets, and closed connections are not read.

const searchRest = 2

func childrenOf(int) []int           { return nil }
func socketsHeld(int) (string, bool) { return "", false }
func remains(int) []connection       { return nil }
