package targets

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/net"
)

// WatchSockets returns what names the connections that the Keeper's processes have made to other machines.
// That fails if there is no process, or if the work is done where we cannot see. A connection may last
// only a moment, so most looks skip the slow search for new processes.
func (k *Keeper) WatchSockets() func() ([]string, error) {
	var mu sync.Mutex
	var pids []int
	var stale time.Time
	return func() ([]string, error) {
		if len(engines.of(k)) > 0 {
			return nil, errors.New("the sockets of a container cannot be seen")
		}
		mu.Lock()
		defer mu.Unlock()
		if began := time.Now(); began.After(stale) || len(pids) == 0 || slices.ContainsFunc(pids, ended) {
			t, err := snapshot()
			if err != nil {
				return nil, err
			}
			k.mu.Lock()
			pids = k.family.everyone(t)
			k.mu.Unlock()
			stale = time.Now().Add(2 * time.Since(began))
		}
		return remoteSockets(pids)
	}
}

// RemoteSockets takes one such look.
func (k *Keeper) RemoteSockets() ([]string, error) { return k.WatchSockets()() }

// RemoteSockets takes one such look at pid and its descendants.
func RemoteSockets(pid int) ([]string, error) {
	t, err := snapshot()
	if err != nil {
		return nil, err
	}
	return remoteSockets(t.tree(pid))
}

func remoteSockets(pids []int) (remote []string, err error) {
	if len(pids) == 0 {
		return nil, errors.New("there is no process to watch")
	}
	var all []net.ConnectionStat
	for _, pid := range pids {
		if name := programName(pid); slices.Contains(relays, baseName(name)) {
			return nil, fmt.Errorf("the sockets of what %s runs cannot be seen", name)
		}
		sockets, err := socketsOf("inet", int32(pid))
		if err != nil && Alive(pid) {
			return nil, fmt.Errorf("read the sockets of process %d: %w", pid, err)
		}
		all = append(all, sockets...)
	}
	return outgoing(all), nil
}

// outgoing leaves out loopback, and the connections of the processes' own clients.
func outgoing(sockets []net.ConnectionStat) (remote []string) {
	listening := map[uint32]bool{}
	for _, s := range sockets {
		if s.Status == "LISTEN" {
			listening[s.Laddr.Port] = true
		}
	}
	for _, s := range sockets {
		peer, err := netip.ParseAddr(s.Raddr.IP)
		if err == nil && !peer.Unmap().IsLoopback() && !peer.IsUnspecified() && !listening[s.Laddr.Port] {
			remote = append(remote, fmt.Sprint(s.Laddr.Port, " to ", netip.AddrPortFrom(peer, uint16(s.Raddr.Port))))
		}
	}
	return remote
}
