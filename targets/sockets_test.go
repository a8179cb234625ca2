package targets

import (
	"slices"
	"testing"

	"github.com/shirou/gopsutil/v4/net"
)

func TestOnlyConnectionsMadeToOtherMachinesAreRemote(t *testing.T) {
	socket := func(status string, port uint32, peer string) net.ConnectionStat {
		return net.ConnectionStat{Status: status, Laddr: net.Addr{Port: port}, Raddr: net.Addr{IP: peer, Port: 443}}
	}
	got := outgoing([]net.ConnectionStat{
		socket("LISTEN", 80, "0.0.0.0"), socket("ESTABLISHED", 80, "192.0.2.9"), socket("NONE", 1, ""),
		socket("ESTABLISHED", 2, "127.0.0.1"), socket("ESTABLISHED", 3, "::ffff:127.0.0.1"), socket("ESTABLISHED", 4, "::1"),
		socket("SYN_SENT", 5, "192.0.2.1"), socket("ESTABLISHED", 6, "2001:db8::1"),
	})
	if want := []string{"5 to 192.0.2.1:443", "6 to [2001:db8::1]:443"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
