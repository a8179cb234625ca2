package targets

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"time"
)

const (
	// lowestPort is above the ports that fetch clients refuse to dial.
	lowestPort  = 10240
	highestPort = 65535
	probeEvery  = 2 * time.Millisecond
)

// FreePort picks a free loopback port at random from outside the ephemeral
// range, so that no outgoing connection takes it while its server is down.
func FreePort() (int, error) {
	first, last := ephemeralPorts()
	below, above := max(first-lowestPort, 0), highestPort-last
	if below+above < 100 { // the system has claimed them all, so any is as good as another
		below, above = highestPort-lowestPort, 0
	}
	var err error
	for range 100 {
		port := lowestPort + rand.IntN(below+above)
		if port >= lowestPort+below {
			port += last + 1 - lowestPort - below
		}
		var l net.Listener
		if l, err = net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port))); err == nil {
			return port, l.Close()
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}

func ephemeralPorts() (first, last int) {
	setting, _ := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range")
	if _, err := fmt.Sscan(string(setting), &first, &last); err != nil {
		return 49152, highestPort // macOS and Windows
	}
	return first, last
}

// WaitListening returns once addr accepts a TCP connection. It sends nothing, so
// the server sees no handshake of ours. If p is not nil and ends first, the
// error has its exit status and the tail of its stderr.
func WaitListening(ctx context.Context, addr string, p *Process) error {
	var done <-chan struct{}
	if p != nil {
		done = p.done
	}
	tick := time.NewTicker(probeEvery)
	defer tick.Stop()
	dialer := net.Dialer{Timeout: time.Second}
	for {
		if conn, err := dialer.DialContext(ctx, "tcp", addr); err == nil {
			// On an ephemeral port, a socket can connect to itself.
			self := conn.LocalAddr().String() == conn.RemoteAddr().String()
			conn.Close()
			if !self {
				return nil
			}
		} else if _, malformed := errors.AsType[*net.AddrError](err); malformed {
			return err
		}
		select {
		case <-tick.C:
		case <-done:
			return fmt.Errorf("%s ended (%s) before it listened on %s%s", p.name, p.exit, addr, stderrNote(p))
		case <-ctx.Done():
			return fmt.Errorf("nothing listens on %s: %w%s", addr, context.Cause(ctx), stderrNote(p))
		}
	}
}

func stderrNote(p *Process) string {
	if p == nil || p.Stderr() == "" {
		return ""
	}
	return "; its stderr ends:\n" + p.Stderr()
}
