package upstream

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/targets"
)

const (
	// PortPlaceholder, in a URL, a command or its environment, is a free port.
	PortPlaceholder = "{port}"
	loopback        = "127.0.0.1"
)

// FillPort replaces {port} throughout the description, and parses its URL.
func FillPort(u *scenario.Upstream) (*url.URL, error) {
	if strings.Contains(u.URL, PortPlaceholder) {
		port, err := targets.FreePort()
		if err != nil {
			return nil, err
		}
		Fill(u, strings.NewReplacer(PortPlaceholder, strconv.Itoa(port)).Replace)
	}
	return url.Parse(u.URL)
}

// Fill replaces placeholders in the URL, the command and its environment.
func Fill(u *scenario.Upstream, fill func(string) string) {
	u.URL, u.Command, u.Env = fill(u.URL), slices.Clone(u.Command), slices.Clone(u.Env)
	for _, list := range [][]string{u.Command, u.Env} {
		for i := range list {
			list[i] = fill(list[i])
		}
	}
}

func hostPort(address *url.URL) string { return targets.HostPort(address) }

func dial(ctx context.Context, address *url.URL, within time.Duration) error {
	conn, err := (&net.Dialer{Timeout: within}).DialContext(ctx, "tcp", hostPort(address))
	if err != nil {
		return err
	}
	return conn.Close()
}

// RequireFree keeps another program on the port from being taken for ours.
func RequireFree(ctx context.Context, address *url.URL) error {
	if dial(ctx, address, time.Second) == nil {
		return scenario.Usagef("something already listens on %s; stop it, put {port} in the URL and the command, or give no command", hostPort(address))
	}
	return nil
}

// AwaitListening returns once the address answers. process, if not nil, is who should answer there.
func (s *Set) AwaitListening(ctx context.Context, who string, address *url.URL, http2 bool, process *targets.Process) error {
	waiting, cancel := context.WithTimeout(ctx, s.Startup())
	defer cancel()
	err := targets.WaitAnswering(waiting, address, http2, process)
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case waiting.Err() != nil:
		return fmt.Errorf("%s was not answering on %s after %s; if it is slow to start, raise --start-timeout%s",
			who, hostPort(address), s.Startup(), StderrOf(process))
	}
	return fmt.Errorf("%s: %w", who, err)
}

// StderrOf is what to add to an error about the process, which may be nil.
func StderrOf(process *targets.Process) string {
	if process == nil {
		return ""
	}
	return stderrSuffix(process.Stderr())
}

func stderrSuffix(words string) string {
	if words == "" {
		return ""
	}
	return "; its stderr ends:\n" + words
}
