package targets

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// The tests of this file run on every system, so the test binary plays each part itself.
var parts = map[string]func(){
	watchdogArg: WatchdogMain,
	"__sleeper": func() { time.Sleep(5 * time.Minute) },
	"__leaver":  leaveAnOrphan,
	"__parent": func() {
		leaveAnOrphan()
		time.Sleep(5 * time.Minute)
	},
	"__relay": func() { _, _ = io.Copy(ExtraFile(1), ExtraFile(0)) },
	"__runner": func() {
		k, err := NewKeeper()
		if err != nil {
			panic(err)
		}
		if _, err := k.Start(Command{Argv: part("__parent"), Stdout: os.Stdout}); err != nil {
			panic(err)
		}
		attended := exec.Command(os.Args[0], "__parent")
		attended.Stdout = os.Stdout
		if _, err := k.Attend(attended); err != nil {
			panic(err)
		}
		time.Sleep(5 * time.Minute)
	},
}

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == ContainerRole {
		panic(ContainerMain(os.Args[2:]))
	}
	if play := parts[os.Args[len(os.Args)-1]]; play != nil {
		play()
		return
	}
	goleak.VerifyTestMain(m)
}

func part(name string) []string { return []string{os.Args[0], name} }

// leaveAnOrphan prints the pid of a child that it never waits for.
func leaveAnOrphan() {
	child := exec.Command(os.Args[0], "__sleeper")
	child.SysProcAttr = ownSession()
	if err := child.Start(); err != nil {
		panic(err)
	}
	fmt.Println(child.Process.Pid)
}

func startPart(t *testing.T, k *Keeper, name string) (p *Process, child int) {
	t.Helper()
	stdout, printed, err := os.Pipe()
	must(t, err)
	defer stdout.Close()
	p, err = k.Start(Command{Argv: part(name), Owner: "server", Stdout: printed})
	must(t, errors.Join(err, printed.Close()))
	_, err = fmt.Fscanln(stdout, &child)
	must(t, err)
	return p, child
}

func TestADetachedOrphanIsFoundOnEverySystem(t *testing.T) {
	t.Parallel()
	k := keeper(t)
	p, orphan := startPart(t, k, "__leaver")
	<-p.Done()
	if left := leftovers(t, k, "server"); len(left) != 1 || left[0].PID != orphan || !left[0].Orphan {
		t.Errorf("want only %d, got %+v", orphan, left)
	}
	if left := leftovers(t, k, "another"); left != nil {
		t.Errorf("another owner has %+v", left)
	}
	must(t, k.End("server"))
	if Alive(orphan) {
		t.Error("it outlived End")
	}
}

func TestATreeIsMeasuredPausedAndKilledOnEverySystem(t *testing.T) {
	t.Parallel()
	p, child := startPart(t, keeper(t), "__parent")
	whole, err := Measure(p.PID())
	must(t, err)
	children, err := MeasureChildren(p.PID())
	must(t, err)
	if whole.Children != 1 || children.Children != 1 || children.RSS == 0 || whole.Threads < 2 {
		t.Errorf("the tree takes %+v, and its child %+v", whole, children)
	}
	must(t, Pause(p.PID()))
	must(t, Resume(p.PID()))
	n, err := Kill(p.PID())
	<-p.Done()
	if n != 2 || err != nil || Alive(child) || !p.Killed() {
		t.Errorf("killed %d of 2, with %s: %v", n, p.Exit(), err)
	}
}

func TestAMarkedChildIsWatchedOnEverySystem(t *testing.T) {
	t.Parallel()
	k := keeper(t)
	child := exec.Command(os.Args[0], "__sleeper")
	child.Env = append(os.Environ(), k.Marker("pool"))
	must(t, child.Start())
	eventually(t, "it is seen", func() bool { return len(leftovers(t, k, "pool")) == 1 })
	if remote, err := k.RemoteSockets(); remote != nil || err != nil {
		t.Errorf("it has no socket, and we saw %q: %v", remote, err)
	}
	must(t, k.End("pool"))
	_ = child.Wait() // End may have reaped it
}

func TestExtraFilesReachTheProcess(t *testing.T) {
	t.Parallel()
	theirIn, in, err := os.Pipe()
	must(t, err)
	out, theirOut, err := os.Pipe()
	must(t, err)
	defer out.Close()
	_, err = keeper(t).Start(Command{Argv: part("__relay"), ExtraFiles: []*os.File{theirIn, theirOut}})
	must(t, errors.Join(err, theirIn.Close(), theirOut.Close()))
	_, err = in.WriteString("there and back")
	must(t, errors.Join(err, in.Close()))
	if got, err := io.ReadAll(out); string(got) != "there and back" {
		t.Errorf("got %q: %v", got, err)
	}
}

func TestAKilledRunnerLeavesNothingOnEverySystem(t *testing.T) {
	t.Parallel()
	keeper(t) // reaps what this test inherits
	runner := exec.Command(os.Args[0], "__runner")
	out, err := runner.StdoutPipe()
	must(t, err)
	must(t, runner.Start())
	pids := make([]int, 2)
	_, err = fmt.Fscan(bufio.NewReader(out), &pids[0], &pids[1])
	if err != nil || slices.ContainsFunc(pids, ended) {
		t.Errorf("processes %v should be running: %v", pids, err)
	}
	must(t, runner.Process.Kill())
	_ = runner.Wait()
	eventually(t, "both grandchildren end", func() bool { return !slices.ContainsFunc(pids, Alive) })
}

func keeper(t *testing.T) *Keeper {
	t.Helper()
	k, err := NewKeeper()
	must(t, err)
	t.Cleanup(func() { must(t, k.Close()) })
	return k
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened: " + what)
		}
	}
}

func leftovers(t *testing.T, k *Keeper, owner string) []Leftover {
	t.Helper()
	left, err := k.Leftovers(owner)
	must(t, err)
	slices.SortFunc(left, func(a, b Leftover) int { return a.PID - b.PID })
	return left
}
