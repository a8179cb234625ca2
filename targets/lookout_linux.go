package targets

import (
	"net/netip"
	"os"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// searchRest is how many times its own length a search for processes stands. Between searches childrenOf finds most.
const searchRest = 100

func childrenOf(pid int) (children []int) {
	tasks := "/proc/" + strconv.Itoa(pid) + "/task/"
	threads, _ := os.ReadDir(tasks) // a process that has ended has none
	for _, thread := range threads {
		list, _ := os.ReadFile(tasks + thread.Name() + "/children")
		for word := range strings.FieldsSeq(string(list)) {
			if child, err := strconv.Atoi(word); err == nil {
				children = append(children, child)
			}
		}
	}
	return children
}

// socketsHeld changes when a process opens or closes a socket. It costs far less than to learn where they lead.
func socketsHeld(pid int) (held string, known bool) {
	folder := "/proc/" + strconv.Itoa(pid) + "/fd/"
	descriptors, err := os.ReadDir(folder)
	var all strings.Builder
	for _, fd := range descriptors {
		if target, _ := os.Readlink(folder + fd.Name()); strings.HasPrefix(target, "socket:") {
			all.WriteString(target)
		}
	}
	return all.String(), err == nil
}

// remains lists the connections in pid's network namespace that no process holds any longer.
// It reads /proc, since netlink, which the library advises, would not reach another namespace.
func remains(pid int) (closed []connection) {
	proc, err := procfs.NewFS("/proc/" + strconv.Itoa(pid))
	if err != nil {
		return nil
	}
	four, _ := proc.NetTCP() // the process may have ended
	six, _ := proc.NetTCP6() // or there is no IPv6
	for _, s := range append(four, six...) {
		if peer, ok := netip.AddrFromSlice(s.RemAddr); ok && s.Inode == 0 {
			closed = append(closed, connection{uint16(s.LocalPort), netip.AddrPortFrom(peer.Unmap(), uint16(s.RemPort))})
		}
	}
	return closed
}
