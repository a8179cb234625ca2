package leave

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/toolschema"
)

func watchedGate(tools ...toolschema.Tool) *Gate {
	for i := range tools {
		tools[i].ReadOnly = true
	}
	return NewGate(Terms{}, tools, Eyes{Sockets: func() ([]string, error) { return nil, nil }, Watch: func(func()) {}})
}

// repeat tries a tool 20 times, and counts the calls that were let through.
func repeat(g *Gate, tool string, during func(call int)) (calls int) {
	for range 20 {
		_, _ = g.Pass(context.Background(), tool, func() Outcome {
			calls++
			during(calls)
			return Outcome{OK: true}
		})
	}
	return calls
}

func TestAConnectionAtAnyTimeEndsTheRepeats(t *testing.T) {
	for name, c := range map[string]struct {
		during func(g *Gate, call int)
		want   int
	}{
		"never":           {func(*Gate, int) {}, 20},
		"after the reply": {func(g *Gate, _ int) { time.AfterFunc(100*time.Millisecond, g.Strayed) }, PerTool},
		"from the seventh call": {func(g *Gate, call int) {
			if call >= 7 {
				g.Strayed()
			}
		}, 7},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := watchedGate(toolschema.Tool{Name: "a"})
			if got := repeat(g, "a", func(call int) { c.during(g, call) }); got != c.want || g.Free("a") != (c.want == 20) {
				t.Errorf("%s: %d calls, want %d", name, got, c.want)
			}
		})
	}
}

func TestAConnectionIsPutOnTheToolsCalledLately(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := watchedGate(toolschema.Tool{Name: "early"}, toolschema.Tool{Name: "late"}, toolschema.Tool{Name: "unused"}, toolschema.Tool{Name: "web", OpenWorld: true})
		repeat(g, "early", func(int) {})
		time.Sleep(2 * lately)
		repeat(g, "late", func(int) {})
		repeat(g, "web", func(int) { g.Strayed() })
		if !g.Free("late") {
			t.Error("a tool that says it reaches other machines did not explain its own connections")
		}
		time.Sleep(time.Minute)
		g.Strayed()
		if !g.Free("early") || g.Refuse("late") == nil || g.Reaches("unused") {
			t.Errorf("early: %v, late: %v, unused: %t", g.Refuse("early"), g.Refuse("late"), g.Reaches("unused"))
		}
	})
}
