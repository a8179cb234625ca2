//go:build !unix

package quaketest

import "os"

// divertStdout sends to stderr whatever is printed from now on, and returns the real stdout.
func divertStdout() (*os.File, error) {
	original := os.Stdout
	os.Stdout = os.Stderr
	return original, nil
}
