//go:build race

package pool_test

// The race detector makes sync.Pool drop a quarter of what it is given, and
// each exchange or reply made afresh costs some twenty allocations.
const allocationSlack = 30
