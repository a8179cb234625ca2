package targets

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/net"
)

func TestOnlyConnectionsMadeToOtherMachinesAreRemote(t *testing.T) {
	socket := func(status string, port uint32, peer string) net.ConnectionStat {
		return net.ConnectionStat{Status: status, Laddr: net.Addr{Port: port}, Raddr: net.Addr{IP: peer, Port: 443}}
	}
	got := namesOf(sockets{
		socket("LISTEN", 80, "0.0.0.0"), socket("ESTABLISHED", 80, "192.0.2.9"), socket("NONE", 1, ""),
		socket("ESTABLISHED", 2, "127.0.0.1"), socket("ESTABLISHED", 3, "::ffff:127.0.0.1"), socket("ESTABLISHED", 4, "::1"),
		socket("SYN_SENT", 5, "192.0.2.1"), socket("ESTABLISHED", 6, "2001:db8::1"),
	}.outgoing())
	if want := []string{"5 to 192.0.2.1:443", "6 to [2001:db8::1]:443"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAClosedConnectionIsNewsOnlyIfItLeadsWhereTheProcessesWent(t *testing.T) {
	to := func(port uint16, peer string) connection { return connection{port, netip.MustParseAddrPort(peer)} }
	const api, other = "192.0.2.1:443", "192.0.2.2:443"
	var l Lookout
	for i, step := range []struct {
		open, closed []connection
		news         bool
	}{
		{nil, []connection{to(1, api)}, false},
		{[]connection{to(2, api)}, []connection{to(1, api)}, true},
		{[]connection{to(2, api)}, []connection{to(1, api)}, false},
		{nil, []connection{to(1, api), to(2, api), to(3, other)}, false},
		{nil, []connection{to(4, api)}, true},
	} {
		l.sweepDue = time.Time{}
		if got := l.note(step.open, func() []connection { return step.closed }); got != step.news {
			t.Errorf("step %d: news is %t", i, got)
		}
	}
}
