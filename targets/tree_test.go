//go:build linux

package targets

import (
	"errors"
	"os"
	"slices"
	"testing"
	"time"
)

func TestKillHitsTheServerBehindAWrapper(t *testing.T) {
	t.Parallel()
	p, pids := shell(t, keeper(t), "", `setsid sh -c 'sleep 300 & echo $!; echo $$; wait' & wait`, 2)
	if n, err := Kill(p.PID()); n != 3 || err != nil || slices.ContainsFunc(pids, Alive) {
		t.Errorf("killed %d of 3: %v", n, err)
	}
	if <-p.Done(); p.Exit() != "signal: killed" {
		t.Errorf("exit %q", p.Exit())
	}
	if n, err := Kill(p.PID()); n != 0 || err != nil {
		t.Errorf("a second kill hit %d: %v", n, err)
	}
}

func TestKillOutrunsAProcessThatKeepsForking(t *testing.T) {
	t.Parallel()
	k := keeper(t)
	p, _ := shell(t, k, "", `echo 1; for i in $(seq 200); do setsid sleep 300 & done; wait`, 1)
	eventually(t, "it has begun", func() bool { return len(leftovers(t, k, "")) > 3 })
	_, err := Kill(p.PID())
	must(t, err)
	if left := leftovers(t, k, ""); left != nil {
		t.Errorf("escaped: %v", left)
	}
}

func TestOnlyAChildsNumberIsSignallable(t *testing.T) {
	for _, pid := range []int{-1, 0, 1, os.Getpid()} {
		if signallable(pid) == nil {
			t.Errorf("%d is taken for a child", pid)
		}
	}
}

func TestTerminateForcesOnlyWhatIgnoresIt(t *testing.T) {
	t.Parallel()
	k := keeper(t)
	polite, _ := shell(t, k, "", `echo 1; exec sleep 300`, 1)
	must(t, Pause(polite.PID()))
	forced, err := Terminate(polite.PID(), time.Minute)
	if <-polite.Done(); forced || err != nil || polite.Exit() != "signal: terminated" {
		t.Errorf("forced %v, %s: %v", forced, polite.Exit(), err)
	}

	wrapper, deaf := shell(t, k, "", `setsid sh -c 'trap "" TERM; echo $$; exec sleep 300' & wait`, 1)
	if forced, err := Terminate(wrapper.PID(), 50*time.Millisecond); !forced || err != nil || Alive(deaf[0]) {
		t.Errorf("forced %v: %v", forced, err)
	}
}

func TestPauseAndResume(t *testing.T) {
	t.Parallel()
	p, child := shell(t, keeper(t), "", `sleep 300 & echo $!; wait`, 1)
	must(t, Pause(p.PID()))
	if stateOf(p.PID()) != halted || stateOf(child[0]) != halted || !Alive(child[0]) {
		t.Error("the tree has not stopped")
	}
	must(t, Resume(p.PID()))
	eventually(t, "the tree runs", func() bool { return stateOf(p.PID()) == running && stateOf(child[0]) == running })
	_, err := Kill(p.PID())
	must(t, err)
	if err := Pause(p.PID()); !errors.Is(err, os.ErrProcessDone) {
		t.Errorf("pausing the dead: %v", err)
	}
}

func TestMeasureSumsTheTree(t *testing.T) {
	t.Parallel()
	// The subshell burns one second of CPU, and is reaped before the look.
	p, child := shell(t, keeper(t), "", `(ulimit -t 1; while :; do :; done); sleep 300 & echo $!; exec sleep 300 7</dev/null`, 1)
	eventually(t, "two sleepers, the parent with one descriptor more", func() bool {
		u, err := Measure(p.PID())
		own, _ := Descriptors(p.PID())
		other, _ := Descriptors(child[0])
		return err == nil && other >= 3 && own == other+1 && int(u.Descriptors) == own+other &&
			u.Children == 1 && u.Threads == 2 && u.RSS > 0
	})
	if u, _ := Measure(p.PID()); u.CPU < 500*time.Millisecond || u.CPU > 2*time.Second {
		t.Errorf("CPU %v, want about 1s", u.CPU)
	}
	_, err := Kill(p.PID())
	must(t, err)
	_, errMeasure := Measure(p.PID())
	if _, err := Descriptors(p.PID()); err == nil || errMeasure == nil {
		t.Error("a dead process was measured")
	}
}

func TestAFreePortIsNotEphemeral(t *testing.T) {
	t.Parallel()
	first, last := ephemeralPorts()
	for range 200 {
		if port, err := FreePort(); err != nil || port < lowestPort || port >= first && port <= last {
			t.Fatalf("port %d, ephemeral %d-%d: %v", port, first, last, err)
		}
	}
}
