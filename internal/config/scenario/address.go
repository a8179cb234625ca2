package scenario

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
	"github.com/mcpquake/mcpquake/internal/config/hostconfig"
)

const portMark = "{port}"

// address is an HTTP URL that may hold {port}.
type address struct {
	url, written string
	// parsed has some port in place of {port}.
	parsed *url.URL
}

func (a *address) DecodeNode(n yamlfile.Node) error {
	var written word
	err := n.Decode(&written)
	if err != nil {
		return err
	}
	filled := string(written)
	if n.InFile() {
		filled, err = hostconfig.Expand(filled)
	}
	if err == nil {
		*a, err = parseAddress(filled, string(written))
	}
	if err != nil {
		return n.Errorf("%w", err)
	}
	return nil
}

func parseAddress(filled, written string) (address, error) {
	u, err := url.Parse(strings.ReplaceAll(filled, portMark, "1"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return address{}, fmt.Errorf("%s is not an HTTP URL; write it like http://127.0.0.1:3000/mcp", yamlfile.Quote(maskURL(written)))
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return address{}, errors.New("the port is out of range; give one from 1 to 65535, or {port}")
	}
	return address{url: u.Scheme + filled[len(u.Scheme):], written: written, parsed: u}, nil
}

// isLoopback goes by the URL alone. A name is not looked up: it may mean
// another host by the time that the load starts.
func (a address) isLoopback() bool {
	host := a.parsed.Hostname()
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")
}

// transport follows the convention that an HTTP+SSE endpoint ends in /sse.
func (a address) transport() string {
	if strings.HasSuffix(strings.TrimSuffix(a.parsed.Path, "/"), "/sse") {
		return SSE
	}
	return HTTP
}
