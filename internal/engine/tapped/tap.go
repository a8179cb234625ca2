package tapped

import (
	"crypto/tls"
	"path/filepath"

	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
	"github.com/mcpquake/mcpquake/targets/tap"
)

// Tap puts a tap before the server, and says how to reach the server through it. Closing it is the caller's job.
func Tap(servers *upstream.Set, u *upstream.Server, options tap.Options) (wire *tap.Tap, through driver.Server, err error) {
	record := options.Record
	options.Bearer, options.Inspect = servers.Bearer, !u.Traits.BuiltIn
	if u.Credentials.Renewable() {
		options.Identify = u.Credentials.Identify
		u.Credentials.Issuer.OnRefresh = func(user, grant int) { record(journal.Event{Kind: journal.Refreshed, User: user, Grant: grant}) }
	}
	u.OnStart(func(pid int) { record(journal.Event{Kind: journal.Spawned, PID: pid}) })
	u.OnSignal, through = record, u.Direct()
	if u.Stdio() {
		options.Record = func(e journal.Event) {
			if e.Kind == journal.Spawned {
				u.Spawned(e.PID)
			}
			record(e)
		}
		if wire, err = tap.Stdio(options, filepath.Join(servers.Keeper.Dir(), u.Name()+".sock")); err == nil {
			through.Command = append([]string{servers.Self, targets.ShimRole, wire.Address()}, through.Command...)
		}
		return wire, through, err
	}

	behind := tap.Upstream{URL: u.Address, Host: through.Header.Get("Host"), OwnHost: u.FetchesTokens(), HTTP2: u.Spec.HTTP2}
	if u.Address.Scheme == "https" {
		if behind.TLS, err = mcpwire.Trust(u.Spec.CACert); err != nil {
			return nil, through, err
		}
		var key string
		if through.CACert, key, err = servers.NewCertificate(); err != nil {
			return nil, through, err
		}
		if behind.Certificate, err = tls.LoadX509KeyPair(through.CACert, key); err != nil {
			return nil, through, err
		}
	}
	if wire, err = tap.HTTP(options, behind); err == nil {
		through.URL = wire.Address()
	}
	return wire, through, err
}
