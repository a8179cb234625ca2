package targets

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

// signalPatience bounds the wait for a signal that cannot be ignored.
const signalPatience = 10 * time.Second

type signalKind int

const (
	sigKill signalKind = iota
	sigTerm
	sigStop
	sigCont
)

// NoSIGTERM says why this system cannot ask a process to end, or is nil.
func NoSIGTERM() error { return noSIGTERM }

// CanTerminate says why SIGTERM cannot reach the server that pid runs, or returns nil.
// A check of what a server does on SIGTERM asks first, and is skipped with that reason.
func CanTerminate(pid int) error {
	t, err := snapshot()
	if err != nil {
		return err
	}
	pids, contained := t.apart(pid)
	for _, c := range contained {
		if _, err := c.identify(); err != nil {
			return err
		}
	}
	if len(contained) > 0 {
		return nil
	}
	return cmp.Or(onlyRelays(t, pids), noSIGTERM)
}

// Kill sends SIGKILL to pid and all its descendants, and returns once each is
// dead or a zombie. n counts those that were alive: 0 means that it missed.
func Kill(pid int) (n int, err error) {
	if err := signallable(pid); err != nil {
		return 0, err
	}
	// A container goes first, or its server would see the end of stdin and leave in good order.
	contained := containersOf(pid)
	defer removeAll(contained)
	killed := 0
	for _, c := range contained {
		if _, err := c.tell("kill"); err == nil {
			killed++
		}
	}
	_, n, err = killAll(treeOf(pid))
	return max(n, killed), err
}

// Terminate sends SIGTERM to pid and all its descendants, and kills whatever is
// left after grace. forced reports whether anything was. Where there is no SIGTERM, it kills at once.
func Terminate(pid int, grace time.Duration) (forced bool, err error) {
	return TerminateAfter(func() {}, pid, grace)
}

// TerminateAfter is Terminate, with a step that comes just before the signal: finding the descendants can be slow.
func TerminateAfter(step func(), pid int, grace time.Duration) (forced bool, err error) {
	if err := signallable(pid); err != nil {
		return false, err
	}
	t, err := snapshot()
	if err != nil {
		return false, err
	}
	pids := t.tree(pid)
	others, contained := t.apart(pid)
	defer removeAll(contained)
	for _, c := range contained {
		_, _ = c.identify() // so that the signal follows the step at once
	}
	step()
	told := len(contained) > 0 && tellAll(contained, "kill", "--signal", "TERM") == nil
	if !told {
		others = pids // a client passes the signal on
	}
	switch {
	case noSIGTERM != nil && !told:
		grace = 0
	case noSIGTERM == nil:
		// A stopped process could not act on it.
		if err := errors.Join(signalAll(others, sigTerm), signalAll(others, sigCont)); err != nil {
			return false, err
		}
	}
	_, n, err := killAll(treeOf(append(await(pids, grace, ended), pid)...))
	return n > 0, err
}

// Orphans notes pid's descendants. Once it has exited, end gives them that long to follow, kills the rest, and says how many those were.
func Orphans(pid int) (end func(grace time.Duration) int) {
	var pids []int
	if t, err := snapshot(); err == nil && signallable(pid) == nil {
		pids = slices.DeleteFunc(t.withDescendants([]int{pid}), func(each int) bool { return each == pid })
	}
	return func(grace time.Duration) (n int) {
		if left := await(pids, grace, ended); len(left) > 0 {
			_, n, _ = killAll(treeOf(left...)) // the keeper ends whatever this leaves
		}
		return n
	}
}

// AskToEnd sends SIGTERM to pid alone, or to the container that it runs.
func AskToEnd(pid int) error {
	if err := signallable(pid); err != nil {
		return err
	}
	for _, c := range containersOf(pid) {
		if c.client == pid {
			_, err := c.tell("kill", "--signal", "TERM")
			return err
		}
	}
	return send(pid, sigTerm)
}

// Pause stops pid and all its descendants, and returns once they have stopped.
func Pause(pid int) error {
	if err := signallable(pid); err != nil {
		return err
	}
	contained := containersOf(pid)
	if err := tellAll(contained, "pause"); err != nil {
		return fmt.Errorf("pause process %d: %w", pid, err)
	}
	pids, err := freeze(func(t table) []int {
		others, _ := t.apart(pid)
		return others
	})
	if err != nil {
		return fmt.Errorf("pause process %d: %w", pid, err)
	}
	if len(contained) == 0 && !slices.ContainsFunc(pids, Alive) {
		return fmt.Errorf("pause process %d: %w", pid, os.ErrProcessDone)
	}
	if awake := await(pids, signalPatience, func(pid int) bool { return stateOf(pid) != running }); len(awake) > 0 {
		return fmt.Errorf("processes %v did not stop", awake)
	}
	return nil
}

// Resume undoes Pause. A tree that has ended since is no error.
func Resume(pid int) error {
	if err := signallable(pid); err != nil {
		return err
	}
	t, err := snapshot()
	if err != nil {
		return err
	}
	others, contained := t.apart(pid)
	if err := tellAll(contained, "unpause"); err != nil && Alive(pid) {
		return fmt.Errorf("resume process %d: %w", pid, err)
	}
	return signalAll(others, sigCont)
}

func treeOf(roots ...int) func(table) []int {
	return func(t table) []int { return t.tree(roots...) }
}

func ended(pid int) bool { return !Alive(pid) }

// signallable refuses the numbers that mean a group, everyone, init or ourselves.
func signallable(pid int) error {
	if pid <= 1 || pid == os.Getpid() {
		return fmt.Errorf("%d is not the id of a child process", pid)
	}
	return nil
}

func signalAll(pids []int, kind signalKind) (failed error) {
	for _, pid := range pids {
		if err := send(pid, kind); err != nil && Alive(pid) {
			failed = errors.Join(failed, fmt.Errorf("signal process %d: %w", pid, err))
		}
	}
	return failed
}

// freeze stops the chosen processes, and looks again until it finds no new one:
// a process that forks between the look and the signal would otherwise escape.
func freeze(choose func(table) []int) (frozen []int, failed error) {
	seen := map[int]bool{}
	for {
		t, err := snapshot()
		if err != nil {
			return frozen, err
		}
		fresh := slices.DeleteFunc(choose(t), func(pid int) bool { return seen[pid] })
		for _, pid := range fresh {
			seen[pid] = true
		}
		frozen = append(frozen, fresh...)
		if failed = signalAll(fresh, sigStop); failed != nil || len(fresh) == 0 {
			return frozen, failed
		}
	}
}

// killAll returns the chosen processes, and how many of them were alive.
func killAll(choose func(table) []int) (pids []int, n int, err error) {
	pids, err = freeze(choose)
	if err != nil && len(pids) == 0 {
		return nil, 0, err
	}
	living := slices.DeleteFunc(slices.Clone(pids), ended)
	// Children first: a stopped child whose parent dies is woken by the kernel.
	slices.Reverse(living)
	if err := signalAll(living, sigKill); err != nil {
		return pids, len(living), err
	}
	if left := await(living, signalPatience, ended); len(left) > 0 {
		return pids, len(living), fmt.Errorf("processes %v outlived SIGKILL", left)
	}
	return pids, len(living), nil
}

// await polls, since only a parent can wait for a process. It returns the
// processes that had not reached the state in time.
func await(pids []int, limit time.Duration, reached func(pid int) bool) []int {
	pids = slices.Clone(pids)
	deadline := time.Now().Add(limit)
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, 5*time.Millisecond) {
		if pids = slices.DeleteFunc(pids, reached); len(pids) == 0 || time.Now().After(deadline) {
			return pids
		}
		time.Sleep(pause)
	}
}
