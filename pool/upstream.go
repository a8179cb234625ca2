package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/mcpquake/mcpquake/pool/internal/httpx"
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
	cache    *Cache         // Server.Cache, or one of its own
	figures  *figures
	turns    chan struct{} // a token for each call under way; nil without MaxCalls
	down     atomic.Bool
	users    atomic.Int64 // its entries, and the pool while it is current
}

func (p *Pool) newUpstream(id string, s Server) (*upstream, error) {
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
	case s.URL == "" && (s.Transport != nil || s.Dial != nil):
		return nil, errors.New("a Transport or a Dial needs a URL")
	}
	if err := checkEnv(s.Env); err != nil {
		return nil, err
	}
	s.Command, s.Env = slices.Clone(s.Command), slices.Clone(s.Env)
	up := &upstream{Server: s, cache: cmp.Or(s.Cache, new(Cache)), figures: new(figures)}
	up.users.Store(1)
	if s.MaxCalls > 0 {
		up.turns = make(chan struct{}, s.MaxCalls)
	}
	if s.URL == "" {
		return up, nil
	}
	var err error
	up.endpoint, err = wire.NewEndpoint(s.URL, s.Header, httpx.Config{
		TLS: s.TLS, Standard: s.HTTP2, Dial: s.Dial, Wrap: s.Transport, DialTimeout: p.opts.HandshakeTimeout,
		OnDialError: s.OnDialError,
		OnOutage:    func(cause error) { p.outage(id, up, cause) },
	})
	if err == nil && s.RequireCredential {
		up.endpoint.DropAuthorization()
	}
	return up, err
}

// takeTurn waits until fewer than MaxCalls are under way.
func (up *upstream) takeTurn(ctx, abort context.Context) error {
	select {
	case up.turns <- struct{}{}:
		return nil
	case <-abort.Done():
		return &TransportError{Err: context.Cause(abort)}
	case <-ctx.Done():
		return &TransportError{Err: fmt.Errorf("waiting behind the server's %d calls (MaxCalls): %w", up.MaxCalls, ctx.Err())}
	}
}

func (up *upstream) release() {
	if up.users.Add(-1) == 0 && up.endpoint != nil {
		up.endpoint.Close()
	}
}
