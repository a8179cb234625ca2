package targets

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/shirou/gopsutil/v4/net"
)

// RemoteSockets takes one look for the connections that the Keeper's processes have to other machines.
func (k *Keeper) RemoteSockets() ([]string, error) { return k.Lookout().Look() }

type sockets []net.ConnectionStat

// A connection is from a port of this machine.
type connection struct {
	port uint16
	peer netip.AddrPort
}

func namesOf(connections []connection) (names []string) {
	for _, c := range connections {
		names = append(names, fmt.Sprint(c.port, " to ", c.peer))
	}
	return names
}

func readSockets(pid int) (sockets, error) {
	if name := programName(pid); slices.Contains(relays, baseName(name)) {
		return nil, fmt.Errorf("the sockets of what %s runs cannot be seen", name)
	}
	all, err := socketsOf("inet", int32(pid))
	if err != nil && Alive(pid) {
		return nil, fmt.Errorf("read the sockets of process %d: %w", pid, err)
	}
	return all, nil
}

// outgoing leaves out loopback, and the connections of the processes' own clients.
func (all sockets) outgoing() (remote []connection) {
	listening := map[uint32]bool{}
	for _, s := range all {
		if s.Status == "LISTEN" {
			listening[s.Laddr.Port] = true
		}
	}
	for _, s := range all {
		peer, err := netip.ParseAddr(s.Raddr.IP)
		if peer = peer.Unmap(); err == nil && !peer.IsLoopback() && !peer.IsUnspecified() && !listening[s.Laddr.Port] {
			remote = append(remote, connection{uint16(s.Laddr.Port), netip.AddrPortFrom(peer, uint16(s.Raddr.Port))})
		}
	}
	return remote
}
