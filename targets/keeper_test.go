//go:build linux

package targets

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func init() { parts["__doomed"] = doomed }

// escapees prints the pids of three descendants whose parents have exited: one
// in the group, one in a session of its own, and one with no environment either.
const escapees = `read go; (sleep 300 & echo $!); (setsid sh -c 'echo $$; exec sleep 300' &);
	(env -i setsid sh -c 'echo $$; exec sleep 300' &); `

// shell runs a script, whose stdin ends once it has started, and returns the
// first n numbers that it prints.
func shell(t *testing.T, k *Keeper, owner, script string, n int) (*Process, []int) {
	t.Helper()
	stdout, printed, err := os.Pipe()
	must(t, err)
	defer stdout.Close()
	stdin, release, err := os.Pipe()
	must(t, err)
	p, err := k.Start(Command{Argv: []string{"sh", "-c", script}, Owner: owner, Stdin: stdin, Stdout: printed})
	must(t, errors.Join(err, printed.Close(), stdin.Close(), release.Close()))
	pids := make([]int, n)
	for i := range pids {
		_, err := fmt.Fscanln(stdout, &pids[i])
		must(t, err)
	}
	return p, pids
}

func allGone(pids ...int) bool {
	return !slices.ContainsFunc(pids, func(pid int) bool { return stateOf(pid) != gone })
}

func TestEscapedDescendantsAreFoundAndEnded(t *testing.T) {
	t.Parallel()
	k, neighbour := keeper(t), keeper(t)
	p, pids := shell(t, k, "driver", escapees, 3)
	_, upstream := shell(t, k, "upstream", escapees, 3)
	_, foreign := shell(t, neighbour, "driver", escapees, 3)
	<-p.Done()

	var want []Leftover
	for _, pid := range slices.Sorted(slices.Values(pids)) {
		want = append(want, Leftover{PID: pid, Name: "sleep", Orphan: true})
	}
	eventually(t, "exactly the three are left", func() bool { return slices.Equal(leftovers(t, k, "driver"), want) })
	if left := leftovers(t, k, "nobody"); left != nil {
		t.Errorf("an unknown owner has %v", left)
	}

	must(t, k.End("driver"))
	if !allGone(pids...) || slices.ContainsFunc(upstream, ended) {
		t.Error("End must end and reap one owner's processes, and no other's")
	}
	must(t, k.Close())
	if !allGone(upstream...) || !allGone(k.watchdog.cmd.Process.Pid) || slices.ContainsFunc(foreign, ended) {
		t.Error("Close must end and reap one Keeper's processes, and no other's")
	}
	if _, err := os.Stat(k.Dir()); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the folder after Close: %v", err)
	}
	if _, err := k.Start(Command{Argv: []string{"true"}}); err == nil {
		t.Error("a closed Keeper started a process")
	}
}

func TestAMarkerAdoptsAProcessThatOtherCodeStarts(t *testing.T) {
	t.Parallel()
	k := keeper(t)
	cmd := exec.Command("sleep", "300")
	cmd.Env = []string{k.Marker("direct")}
	must(t, cmd.Start())
	eventually(t, "it is seen", func() bool { return len(leftovers(t, k, "direct")) == 1 })
	must(t, k.End("direct"))
	if Alive(cmd.Process.Pid) {
		t.Error("it outlived End")
		must(t, cmd.Process.Kill())
	}
	_ = cmd.Wait() // End has reaped it
}

func TestAZombieCountsOnlyAgainstALivingParent(t *testing.T) {
	t.Parallel()
	k := keeper(t)
	parent, child := shell(t, k, "driver", `sleep 300 & echo $!; exec sleep 300`, 1)
	eventually(t, "both have left the shell", func() bool {
		return programName(parent.PID()) == "sleep" && programName(child[0]) == "sleep"
	})
	_, err := Kill(child[0])
	must(t, err)
	if got, want := leftovers(t, k, "driver"), []Leftover{{PID: child[0], Name: "sleep", Zombie: true}}; !slices.Equal(got, want) || Alive(child[0]) {
		t.Fatalf("got %v, want %v", got, want)
	}
	must(t, send(parent.PID(), sigKill))
	<-parent.Done()
	if left := leftovers(t, k, "driver"); left != nil {
		t.Errorf("a dead orphan is reported: %v", left)
	}
	eventually(t, "the orphan is reaped and its group forgotten", func() bool {
		k.mu.Lock()
		defer k.mu.Unlock()
		return allGone(child...) && len(k.family.groups) == 0
	})
}

func TestStraysAreReapedButOtherCodesChildrenAreNot(t *testing.T) {
	t.Parallel()
	keeper(t)
	patient := exec.Command("sh", "-c", "exit 7")
	must(t, patient.Start())
	eventually(t, "the child ends", func() bool { return ended(patient.Process.Pid) })
	out, err := exec.Command("sh", "-c", "sleep 300 >/dev/null 2>&1 & echo $!").Output()
	must(t, err)
	stray, err := strconv.Atoi(strings.TrimSpace(string(out)))
	must(t, err)
	must(t, send(stray, sigKill))

	eventually(t, "the stray is reaped", func() bool { return allGone(stray) })
	if err := patient.Wait(); patient.ProcessState.ExitCode() != 7 {
		t.Errorf("the exit status was stolen: %v", err)
	}
}

// doomed is a runner that is about to be killed.
func doomed() {
	k, err := NewKeeper()
	if err != nil {
		panic(err)
	}
	stdin, release, _ := os.Pipe()
	p, err := k.Start(Command{Argv: []string{"sh", "-c", escapees + "exec sleep 300"}, Stdin: stdin, Stdout: os.Stderr})
	if err != nil {
		panic(err)
	}
	finished := exec.Command("sh", "-c", "sleep 300 >/dev/null & echo $!")
	finished.Stdout = os.Stdout
	letGo, err := k.Attend(finished)
	if err != nil || finished.Wait() != nil {
		panic(err)
	}
	letGo()
	fmt.Println(k.Dir(), k.watchdog.cmd.Process.Pid, p.PID())
	unfinished := exec.Command("sh", "-c", "(sleep 300 & echo $!); echo $$; exec sleep 300")
	unfinished.Stdout = os.Stdout
	if _, err := k.Attend(unfinished); err != nil {
		panic(err)
	}
	release.Close()
	<-p.Done()
}

func TestNothingOutlivesAKilledRunner(t *testing.T) {
	t.Parallel()
	keeper(t) // reaps what this test inherits
	runner := exec.Command(os.Args[0], "__doomed")
	ownGroup(runner)
	out, err := runner.StdoutPipe()
	must(t, err)
	runner.Stderr = runner.Stdout
	must(t, runner.Start())
	var dir string
	pids := make([]int, 7)
	var released int
	_, err = fmt.Fscan(bufio.NewReader(out), &released, &dir, &pids[0], &pids[1], &pids[2], &pids[3], &pids[4], &pids[5], &pids[6])
	if err != nil || slices.ContainsFunc(pids, ended) {
		t.Errorf("processes %v should be running: %v", pids, err)
	}

	must(t, runner.Process.Kill())
	_ = runner.Wait()
	eventually(t, "all end, the watchdog too", func() bool { return !slices.ContainsFunc(pids, Alive) })
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the folder is left: %v", err)
	}
	if n, err := Kill(released); n != 1 || err != nil {
		t.Errorf("what a finished command left running was ended: %v", err)
	}
}

func TestExitAndStderrDespiteAGrandchildOnThePipe(t *testing.T) {
	t.Parallel()
	p, _ := shell(t, keeper(t), "", `sleep 300 & head -c 1000000 /dev/zero >&2; echo last words >&2; exit 4`, 0)
	<-p.Done()
	eventually(t, "the tail is kept", func() bool { return strings.HasSuffix(p.Stderr(), "last words") })
	if p.Exit() != "exit status 4" || len(p.Stderr()) > tailBytes {
		t.Errorf("exit %q with %d bytes of stderr", p.Exit(), len(p.Stderr()))
	}
}

func TestStartNamesTheCause(t *testing.T) {
	k, dir := keeper(t), t.TempDir()
	must(t, os.WriteFile(dir+"/plain", nil, 0o644))
	must(t, os.WriteFile(dir+"/crlf", []byte("#!/bin/sh\r\n"), 0o755))
	for want, c := range map[string]Command{
		"the command is empty":                    {},
		`"no-such-program" was not found in PATH`: {Argv: []string{"no-such-program"}},
		`/absent" was not found`:                  {Argv: []string{dir + "/absent"}},
		"permission denied":                       {Argv: []string{dir + "/plain"}},
		"names an interpreter":                    {Argv: []string{dir + "/crlf"}},
		"working folder":                          {Argv: []string{"true"}, Dir: dir + "/absent"},
	} {
		if _, err := k.Start(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
