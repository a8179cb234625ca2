//go:build linux && release

package acceptance

import (
	"slices"
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

func TestASoakFailsAServerThatLeaksInAContainer(t *testing.T) {
	t.Parallel()
	d := newDaemon(t)
	mcpquake(t, 1, "soak", append(words("--duration 60s --rate 20 --fault none --tool look"), d.inContainer("stdio", "-leaks", "300")...)...).says("RSS")
	d.requireEmpty(t)
}

func TestAnAuditLeavesNoContainerOfAServerThatWillNotExit(t *testing.T) {
	t.Parallel()
	d := newDaemon(t)
	arms := mcpquake(t, 0, "audit", d.inContainer("stdio", "-stubborn")...).result().Arms
	if !slices.ContainsFunc(arms[0].Checks, func(c results.Check) bool { return c.Name == "exits-when-asked" && c.Verdict == results.Warn }) {
		t.Errorf("%+v", arms[0].Checks)
	}
	d.requireEmpty(t)
}
