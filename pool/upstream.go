package pool

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/mcpquake/mcpquake/pool/internal/wire"
)

const (
	oldestRevision = "2024-11-05"
	latestLegacy   = "2025-11-25"
	modernRevision = "2026-07-28"
)

var legacyRevisions = []string{oldestRevision, "2025-03-26", "2025-06-18", latestLegacy}

// upstream is one version of a server's settings, and what its entries share.
type upstream struct {
	Server
	endpoint *wire.Endpoint // nil for stdio
	era      atomic.Int32   // what the last handshake found
	users    atomic.Int64   // its entries, and the pool while it is current
}

func newUpstream(s Server, opts Options) (*upstream, error) {
	ways := 0
	for _, set := range []bool{len(s.Command) > 0, s.Connect != nil, s.URL != ""} {
		if set {
			ways++
		}
	}
	if s.Protocol == "auto" {
		s.Protocol = ""
	}
	switch {
	case ways != 1:
		return nil, errors.New("set exactly one of Command, Connect and URL")
	case s.Protocol != "" && s.Protocol != modernRevision && !slices.Contains(legacyRevisions, s.Protocol):
		return nil, fmt.Errorf("unknown protocol %q; use auto, %s or %s", s.Protocol, strings.Join(legacyRevisions, ", "), modernRevision)
	case s.SSE && s.URL == "":
		return nil, errors.New("SSE needs a URL")
	case s.SSE && s.Protocol == modernRevision:
		return nil, fmt.Errorf("%s has no HTTP+SSE transport", modernRevision)
	case slices.ContainsFunc(s.Env, func(pair string) bool { return !strings.Contains(pair, "=") }):
		return nil, errors.New("an element of Env is not of the form KEY=VALUE")
	}
	s.Command, s.Env = slices.Clone(s.Command), slices.Clone(s.Env)
	up := &upstream{Server: s}
	up.users.Store(1)
	if s.URL != "" {
		var err error
		if up.endpoint, err = wire.NewEndpoint(s.URL, s.Header, s.TLS, s.HTTP2, opts.HandshakeTimeout); err != nil {
			return nil, err
		}
	}
	return up, nil
}

// key names the entry that serves a user. All users of a stdio server share one.
func (up *upstream) key(who Peer) Peer {
	if up.endpoint == nil {
		who.User = ""
	}
	return who
}

func (up *upstream) release() {
	if up.users.Add(-1) == 0 && up.endpoint != nil {
		up.endpoint.Close()
	}
}
