//go:build race

package pool_test

// The race detector makes sync.Pool drop a quarter of what it is given.
const allocationSlack = 12
