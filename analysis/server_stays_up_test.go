package analysis

import (
	"slices"
	"testing"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

func TestAToolIsNotNamedForExitsThatAlsoComeWithoutIt(t *testing.T) {
	exit := func(tool, sent string) journal.Event {
		return journal.Event{Kind: journal.ServerExited, Text: "exit status 1", Probe: &journal.Probe{Tool: tool, Sent: sent}}
	}
	first := exit("get_item", "report; then get_item")
	for name, c := range map[string]struct {
		exits []journal.Event
		want  []string
	}{
		"once":            {[]journal.Event{first}, []string{"get_item"}},
		"again with it":   {[]journal.Event{first, exit("", "a handshake; then tools/call get_item")}, []string{"get_item"}},
		"again elsewhere": {[]journal.Event{first, exit("echo", "report; then echo"), first}, nil},
	} {
		got := judgeTools(ServerStaysUp, c.exits)
		if got.Verdict != results.Fail || !slices.Equal(got.Tools, c.want) {
			t.Errorf("%s: %s of %v, want a failure of %v", name, got.Verdict, got.Tools, c.want)
		}
	}
}
