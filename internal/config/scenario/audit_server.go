package scenario

import (
	"errors"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/results"
)

// auditsServer is true unless something points the program at mcpquake's server, or is said that only fits a gateway.
func (d *document) auditsServer() bool {
	for _, key := range []given{d.Template, d.Policy, d.Front, d.UpstreamProtocol, d.SetupCmd, d.NoProbes} {
		if key.Given() {
			return false
		}
	}
	return !slices.ContainsFunc(slices.Concat(d.Command.Value.words, d.Command.Value.env, d.Env.Value), func(word string) bool {
		return strings.Contains(word, "{upstream_")
	})
}

// serverAudit settles the server, and whether load follows the probes.
func (b *builder) serverAudit() error {
	d := b.document
	if !d.Command.Given() && !d.URL.Given() && !d.Config.Given() {
		return errors.New("audit needs the program to audit; give its command after --, as in: mcpquake audit -- node server.js; or use --url or --config")
	}
	b.LoadAsked = !b.ChosenLoad || b.Duration > 0 || b.Calls > 0 || len(b.Asserts) > 0 || d.Arms.Given() ||
		slices.ContainsFunc(d.Faults.Value, func(f at[fault]) bool { return f.Value.Kind.Value != noFault })
	u, err := b.upstream(d.server, b.name)
	b.Upstreams = []Upstream{u}
	return err
}

// loadAfterProbes leaves a server's audit without faults unless some were named, and without load unless it is ours and a check needs that.
func (b *builder) loadAfterProbes() error {
	if !b.ServerAudit {
		return nil
	}
	if b.Faults == nil {
		b.Faults = []Fault{}
	}
	needed := slices.ContainsFunc(analysis.Checks(), func(c analysis.Description) bool { return c.Judges == results.Client && b.Wants(c.Name) }) ||
		b.Wants("server-answers", "replies-stay-apart", "server-stays-up")
	if !b.LoadAsked && (!needed || !b.Upstreams[0].Owned()) {
		b.Arms = []string{}
	}
	return nil
}
