package analysis

import (
	"cmp"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// CleanStdout is a check of a server.
const CleanStdout journal.Check = "clean-stdout"

var cleanStdoutCheck = ofServer(definition{
	name:     string(CleanStdout),
	rule:     "On stdio, stdout carries only JSON-RPC.",
	harm:     "Hosts report a parse error for each such line, and strict ones drop the server.",
	clause:   "Transports, stdio: the server MUST NOT write anything to stdout that is not a valid MCP message.",
	fix:      "Log to stderr. Launchers count too: use npm --silent, or start the program itself.",
	warnsIf:  unaudited,
	outright: true,
	sees:     func(x *exchange) journal.Step { return controlIf(x.Op == journal.DoOpen) },
	new:      func(l *ledger) check { return &cleanStdout{base: base{ledger: l}} },
}, nil)

type cleanStdout struct {
	base
	lines int64
	first string
	heard bool
}

func (k *cleanStdout) observe(e *journal.Event, _ *call) {
	k.heard = k.heard || k.upstreams[e.Upstream].Stdio && (e.Kind == journal.Reply || e.Kind == journal.Probed) && e.Outcome == journal.OK
	if e.Kind == journal.Noise {
		k.lines, k.first = k.lines+1, cmp.Or(k.first, e.Text)
	}
}

func (k *cleanStdout) conclude() results.Check {
	switch {
	case k.lines > 0:
		return results.Check{Verdict: results.Fail, Summary: "it wrote " + text.Count(k.lines, "line") + " on stdout besides JSON-RPC",
			Evidence: []string{"got   " + text.Line(k.first, 200)}}
	case k.heard:
		return pass("stdout carried only JSON-RPC")
	}
	return skipped("no stdio server answered")
}
