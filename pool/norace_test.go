//go:build !race

package pool_test

const allocationSlack = 0
