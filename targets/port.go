package targets

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"sync"
)

const (
	// lowestPort is above the ports that fetch clients refuse to dial.
	lowestPort  = 10240
	highestPort = 65535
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

// ListenBacklog is the most connections that this system lets wait for a listener.
var ListenBacklog = sync.OnceValue(listenBacklog)
