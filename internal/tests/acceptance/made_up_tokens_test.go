//go:build linux

package acceptance

import "testing"

func TestARefusedTokenThatWeMadeUpIsOwnedUpTo(t *testing.T) {
	t.Parallel()
	mcpquake(t, 3, "run", append(words("--arms pooled --calls 1 --users 2"), stranger("http", "-token", "real")...)...).says("made that token up")
}
