package targets

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// lookEvery is the shortest pause between looks. A request to another machine takes longer.
	lookEvery = 10 * time.Millisecond
	// Reading where sockets lead walks the system's whole table of connections, which takes milliseconds.
	// So a reading stands for as long again as its sockets have, within these bounds.
	rereadSoonest, rereadLatest = 250 * time.Millisecond, 8 * time.Second
	// remembered is longer than the system keeps the remains of a connection.
	remembered = 2 * time.Minute
)

// A Lookout sees the connections that some processes make to other machines.
//
// It samples, so it misses a connection that begins and ends between two looks, which are further apart on a
// busy machine and outside Linux. On Linux it also reads what is left of closed ones (TIME_WAIT). That has no owner,
// so it counts only if it leads where the processes have been seen to go, and it stays only at the end that closed first.
// The system's counters of connections are not used: they have loopback and every other program in them.
// Datagrams from a socket that is not connected, and whatever a local daemon does on request, are never seen.
type Lookout struct {
	// roots are quick to name, and search finds the rest in a table, which is slow to make.
	roots  func() ([]int, error)
	search func(table) []int
	except []int

	mu                  sync.Mutex
	saw                 func()
	found               []int
	searchDue, sweepDue time.Time
	readings            map[int]reading
	seen                map[connection]time.Time
	peers               map[netip.AddrPort]bool
}

// A reading is of one process, and stands while that holds the same sockets.
type reading struct {
	sockets
	held         string
	since, until time.Time
}

// Lookout is on the Keeper's processes, but for some.
func (k *Keeper) Lookout(except ...int) *Lookout {
	roots := func() ([]int, error) {
		if len(engines.of(k)) > 0 {
			return nil, errors.New("the sockets of a container cannot be seen")
		}
		k.mu.Lock()
		defer k.mu.Unlock()
		return slices.Collect(maps.Keys(k.running)), nil
	}
	search := func(t table) []int {
		k.mu.Lock()
		defer k.mu.Unlock()
		return k.family.everyone(t)
	}
	return &Lookout{roots: roots, search: search, except: except}
}

// LookoutOn is on pid and its descendants.
func LookoutOn(pid int) *Lookout {
	return &Lookout{roots: func() ([]int, error) { return []int{pid}, nil }, search: treeOf(pid)}
}

// Watch keeps looking until it is stopped, and calls saw whenever any look finds a new connection.
// An easing watch looks ever less often, so as not to weigh on what is measured.
func (l *Lookout) Watch(easing bool, saw func()) (stop func()) {
	l.mu.Lock()
	l.saw = saw
	l.mu.Unlock()
	done := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		var before time.Duration
		for began := time.Now(); ; {
			looked := time.Now()
			_, _ = l.Look() // there may be something to see next time
			took := time.Since(looked)
			// One slow look is no reason to look away for long.
			pause := max(lookEvery, 4*min(took, before))
			if easing {
				pause = max(pause, min(time.Since(began)/100, rereadSoonest))
			}
			before = took
			select {
			case <-done:
				return
			case <-time.After(pause):
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		watcher.Wait()
	})
}

// Look names the connections that are open now. It fails if there is no process, or if the work is done where we cannot see.
func (l *Lookout) Look() ([]string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	pids, err := l.processes()
	if err != nil {
		return nil, err
	}
	all, err := l.read(pids)
	if err != nil {
		return nil, err
	}
	open := all.outgoing()
	if l.note(open, func() []connection { return remains(pids[0]) }) && l.saw != nil {
		l.saw()
	}
	return namesOf(open), nil
}

func (l *Lookout) processes() ([]int, error) {
	pids, err := l.roots()
	if err != nil {
		return nil, err
	}
	if began := time.Now(); began.After(l.searchDue) {
		t, err := snapshot()
		if err != nil {
			return nil, err
		}
		l.found = l.search(t)
		l.searchDue = time.Now().Add(searchRest * time.Since(began))
	}
	pids = append(pids, l.found...)
	slices.Sort(pids)
	pids = slices.Compact(pids)
	for i := 0; i < len(pids); i++ {
		for _, child := range childrenOf(pids[i]) {
			if !slices.Contains(pids, child) {
				pids = append(pids, child)
			}
		}
	}
	pids = slices.DeleteFunc(pids, func(pid int) bool { return slices.Contains(l.except, pid) || ended(pid) })
	if len(pids) == 0 {
		return nil, errors.New("there is no process to watch")
	}
	return pids, nil
}

func (l *Lookout) read(pids []int) (all sockets, err error) {
	readings := map[int]reading{}
	for _, pid := range pids {
		held, known := socketsHeld(pid)
		r := l.readings[pid]
		now := time.Now()
		if !known || held != r.held || r.since.IsZero() {
			r = reading{held: held, since: now}
		}
		if now.After(r.until) {
			if r.sockets, err = readSockets(pid); err != nil {
				return nil, err
			}
			// A socket that has just been made may be about to connect, so it is read once more.
			if age := now.Sub(r.since); age > 0 {
				r.until = now.Add(min(max(age, rereadSoonest), rereadLatest))
			}
		}
		readings[pid], all = r, append(all, r.sockets...)
	}
	l.readings = readings
	return all, nil
}

// note reports whether there is a new connection among the open ones, or the closed ones to the same places.
func (l *Lookout) note(open []connection, closed func() []connection) (news bool) {
	if l.seen == nil {
		l.seen, l.peers = map[connection]time.Time{}, map[netip.AddrPort]bool{}
	}
	now, peers := time.Now(), len(l.peers)
	see := func(c connection) {
		news = news || l.seen[c].IsZero()
		l.seen[c], l.peers[c.peer] = now, true
	}
	for _, c := range open {
		see(c)
	}
	// What was left earlier of connections to a new peer must not come as news later.
	if len(l.peers) > peers || peers > 0 && now.After(l.sweepDue) {
		for _, c := range closed() {
			if l.peers[c.peer] {
				see(c)
			}
		}
		maps.DeleteFunc(l.seen, func(_ connection, at time.Time) bool { return now.Sub(at) > remembered })
		l.sweepDue = time.Now().Add(10 * time.Since(now))
	}
	return news
}
