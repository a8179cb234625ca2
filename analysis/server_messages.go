package analysis

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var messagesMatchSchemaCheck = definition{
	name:    "messages-match-schema",
	rule:    "Each message has the fields that its revision requires.",
	harm:    "The official TypeScript client refuses such a reply whole: one bad tool hides them all, and one bad block fails the call.",
	clause:  "Schema Reference: the fields of each result, and of JSON-RPC's responses",
	fix:     "Send the field as the revision describes it. Leave out an optional one that has no value, since null is not the same. An SDK does both for you.",
	judges:  results.Server,
	applies: usersServer,
	probes:  true,
	new:     func(l *ledger) check { return &messagesMatchSchema{base: base{ledger: l}} },
}

type messagesMatchSchema struct {
	base
	// byOutcome has each distinct finding, or for OK each method.
	byOutcome map[journal.Outcome][]string
}

func (k *messagesMatchSchema) observe(e *journal.Event, _ *call) {
	if e.Kind != journal.Inspected {
		return
	}
	if k.byOutcome == nil {
		k.byOutcome = map[journal.Outcome][]string{}
	}
	line := text.Line(e.Method, 60)
	if e.Outcome != journal.OK {
		line += ": " + text.Line(e.Text, 200)
	}
	if !slices.Contains(k.byOutcome[e.Outcome], line) {
		k.byOutcome[e.Outcome] = append(k.byOutcome[e.Outcome], line)
	}
}

func (k *messagesMatchSchema) conclude() results.Check {
	refused, forgiven, fine := k.byOutcome[journal.Rejected], k.byOutcome[journal.Errored], k.byOutcome[journal.OK]
	flaws := slices.Concat(refused, forgiven)
	switch {
	case len(flaws) == 0 && len(fine) == 0:
		return skipped("no message was inspected")
	case len(flaws) == 0:
		return pass("every message fitted, for %s", text.Line(strings.Join(slices.Sorted(slices.Values(fine)), ", "), 160))
	}
	verdict := results.Check{Verdict: results.Fail, Summary: flaws[0], Evidence: flaws[:min(len(flaws), 12)]}
	if len(flaws) > 1 {
		verdict.Summary += fmt.Sprintf(" (and %d more)", len(flaws)-1)
	}
	if len(refused) == 0 {
		verdict.Verdict, verdict.Harm = results.Warn, "The official TypeScript client gets by, though it may drop a notification. A stricter client may not."
	}
	return verdict
}
