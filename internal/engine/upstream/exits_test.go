package upstream

import (
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/pool"
)

func TestWhichStdioExitsAreUnasked(t *testing.T) {
	s := &Server{set: new(Set)}
	if s.Ended(pool.Exit{PID: 1}).Asked || !s.Ended(pool.Exit{PID: 1, Asked: true}).Asked {
		t.Error("with no tap, the client's word does not stand")
	}
	s.Spawned(2)
	s.Spawned(3)
	s.Dismiss(3)
	for pid, want := range map[int]bool{2: false, 3: true, 4: true} {
		if got := s.Ended(pool.Exit{PID: pid}).Asked; got != want {
			t.Errorf("pid %d counts as asked: %t", pid, got)
		}
	}
}

func TestKeptStderrIsBoundedAndHoldsNoPartOfASecret(t *testing.T) {
	set := new(Set)
	set.Secrets.Add("start-of-it-and-the-rest")
	cut := set.KeepStderr("server", pool.Exit{Stderr: "and-the-rest\n" + strings.Repeat("x", tailBytes) + " start-of-it-and-the-rest \x1b[2J"}).Stderr
	if strings.Contains(cut, "the-rest") || !strings.HasSuffix(cut, `x [redacted] \x1b[2J`) {
		t.Errorf("kept %.30q … %q", cut, cut[len(cut)-40:])
	}
	for pid := range 10 * logged {
		set.KeepStderr("server", pool.Exit{PID: pid, Stderr: "bye", Asked: true})
	}
	if log := &set.stderr; len(log.unasked) != 1 || len(log.others) != logged || !strings.Contains(log.others[logged-1], "pid 199") {
		t.Errorf("%d crashes, and %q", len(log.unasked), log.others)
	}
}
