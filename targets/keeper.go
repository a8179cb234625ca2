// Package targets starts, signals, measures and ends the processes of a run,
// and sees to it that none outlives the run.
package targets

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"
)

const sweepEvery = time.Second

// A Keeper owns a set of processes and all their descendants. Keepers in one
// process neither see nor end each other's.
type Keeper struct {
	dir      string
	watchdog *watchdog
	stop     chan struct{}
	tasks    sync.WaitGroup // the sweeper, and each process's waiter and stderr drain
	closing  sync.Once

	// mu is held across a start, so a child is never taken for an orphan.
	mu      sync.Mutex
	family  family
	running map[int]*Process      // started and not yet waited for
	stderrs map[*os.File]struct{} // still being drained
	closed  bool
}

// NewKeeper makes this process a subreaper (on Linux) and starts a watchdog
// that cleans up if this process dies. The watchdog is this executable run with
// the argument "__watchdog", to which main must answer by calling WatchdogMain.
func NewKeeper() (*Keeper, error) {
	if err := adoptOrphans(); err != nil {
		return nil, fmt.Errorf("become a subreaper: %w", err)
	}
	shareOpenFilesLimit()
	dir, err := os.MkdirTemp(shortTempDir(), "mcpquake-")
	if err != nil {
		return nil, fmt.Errorf("make a temporary folder: %w", err)
	}
	k := &Keeper{
		dir:     dir,
		stop:    make(chan struct{}),
		family:  newFamily(newFamilyID()),
		running: map[int]*Process{},
		stderrs: map[*os.File]struct{}{},
	}
	if k.watchdog, err = startWatchdog(k.family.id, dir); err != nil {
		return nil, errors.Join(fmt.Errorf("start the watchdog: %w", err), os.Remove(dir))
	}
	k.tasks.Go(k.sweep)
	return k, nil
}

// shortTempDir leaves room in a unix socket's path, which holds about 100 bytes.
func shortTempDir() string {
	if dir := os.TempDir(); len(dir) <= 40 || runtime.GOOS == "windows" {
		return dir
	}
	return "/tmp"
}

// Dir is a private temporary folder with a short path. It goes with the Keeper.
func (k *Keeper) Dir() string { return k.dir }

// Marker is the K=V pair that makes a process the owner's, for one that something else starts.
func (k *Keeper) Marker(owner string) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.family.marker(k.family.number(owner))
}

// A Leftover is a descendant that is still in the process table.
type Leftover struct {
	PID    int
	Name   string // the program alone: arguments may hold tokens
	Zombie bool
	// Orphan is true if its parent has gone.
	Orphan bool
}

// Leftovers lists the descendants of the processes started for owner, detached
// ones too, and the zombies that a living parent has not reaped. It leaves out
// the started processes themselves. If the run has containers, whose processes
// it cannot see, the list comes with an error that is errors.ErrUnsupported.
func (k *Keeper) Leftovers(owner string) ([]Leftover, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	t, err := snapshot()
	if err != nil {
		return nil, err
	}
	var left []Leftover
	owned := k.family.ownedBy(t, owner)
	parented := map[int]bool{}
	for _, pid := range owned {
		for _, child := range t.children[pid] {
			parented[child] = true
		}
	}
	for _, pid := range owned {
		if k.running[pid] != nil {
			continue
		}
		// A dead orphan is ours or init's to reap, and no fault of the owner's.
		if s := stateOf(pid); s != gone && (s != zombie || parented[pid]) {
			left = append(left, Leftover{PID: pid, Name: programName(pid), Zombie: s == zombie, Orphan: !parented[pid]})
		}
	}
	if len(engines.of(k)) > 0 {
		return left, errInContainer
	}
	return left, nil
}

var errInContainer error = unseen("what is left inside a container cannot be seen, and ends with it")

// unseen is errors.ErrUnsupported, in words for the user.
type unseen string

func (u unseen) Error() string { return string(u) }
func (unseen) Unwrap() error   { return errors.ErrUnsupported }

func (k *Keeper) owns(t table, pid int) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	_, ours := k.family.ownerOf(t, pid)
	return ours
}

// End kills and reaps the processes started for owner, and all their descendants.
func (k *Keeper) End(owner string) error {
	err := k.end(func(t table) []int { return k.family.ownedBy(t, owner) })
	marker := k.Marker(owner)
	for _, e := range engines.of(k) {
		removeAll(slices.DeleteFunc(e.containers(), func(c container) bool { return !c.markedWith(marker) }))
	}
	return err
}

// Close ends and reaps every process, then the containers and the watchdog, and removes Dir.
func (k *Keeper) Close() (err error) {
	k.closing.Do(func() {
		k.mu.Lock()
		k.closed = true
		k.mu.Unlock()
		close(k.stop)
		err = k.end(k.family.everyone)
		k.mu.Lock()
		for pipe := range k.stderrs {
			pipe.Close()
		}
		for group := range k.family.groups {
			endGroup(group)
		}
		k.mu.Unlock()
		if err == nil { // otherwise a waiter may never return
			k.tasks.Wait()
		}
		for _, e := range engines.of(k) {
			// The user can act on it, and it changes nothing that the run has found.
			if err := e.close(); err != nil {
				fmt.Fprintln(os.Stderr, "mcpquake:", err)
			}
		}
		engines.drop(k)
		err = errors.Join(err, RemoveFolder(k.dir))
		k.watchdog.dismiss()
	})
	return err
}

func (k *Keeper) end(choose func(table) []int) error {
	var started []*Process
	k.mu.Lock()
	pids, _, err := killAll(choose)
	for _, pid := range pids {
		if p := k.running[pid]; p != nil {
			started = append(started, p)
		} else {
			reap(pid)
		}
	}
	k.mu.Unlock()
	if err != nil {
		return err
	}
	for _, p := range started {
		<-p.done
	}
	return nil
}

// sweep reaps dead orphans and forgets empty process groups, whose numbers the
// system may give to strangers.
func (k *Keeper) sweep() {
	tick := time.NewTicker(sweepEvery)
	defer tick.Stop()
	var strays []int
	for {
		select {
		case <-k.stop:
			return
		case <-tick.C:
		}
		k.mu.Lock()
		strays = k.reapOrphans(strays)
		for _, group := range slices.Collect(maps.Keys(k.family.groups)) {
			k.forgetIfEmpty(group)
		}
		k.mu.Unlock()
		for _, e := range engines.of(k) {
			e.sweep()
		}
	}
}

// reapOrphans reaps the dead orphans of this Keeper. A dead child of unknown
// origin may be one that other code in this process means to wait for, so it is
// returned as a stray, and reaped only if it is still unclaimed the next time.
func (k *Keeper) reapOrphans(earlier []int) (strays []int) {
	if !hasDeadChild() {
		return nil
	}
	t, err := snapshot()
	if err != nil {
		return earlier
	}
	claimed := sync.OnceValue(claimedChildren)
	for _, pid := range t.children[os.Getpid()] {
		if k.running[pid] != nil || stateOf(pid) != zombie {
			continue
		}
		if _, ours := k.family.ownerOf(t, pid); ours || slices.Contains(earlier, pid) && !claimed()[pid] {
			reap(pid)
		} else {
			strays = append(strays, pid)
		}
	}
	return strays
}

func (k *Keeper) forgetIfEmpty(group int) {
	if k.running[group] == nil && !groupExists(group) {
		delete(k.family.groups, group)
		endGroup(group)
		k.watchdog.tell(order{Empty: group})
	}
}
