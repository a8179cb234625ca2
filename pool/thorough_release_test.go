//go:build linux && release

package pool_test

const thorough = true
