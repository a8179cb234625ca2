package analysis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	recentKept = 64
	// context is the number of lifecycle events shown beside a violation's own.
	context = 6
)

// remember keeps the events that help to explain a later violation.
func (l *ledger) remember(e *journal.Event) {
	switch e.Kind {
	case journal.ConnOpened, journal.ConnDropped, journal.ConnRefused, journal.StreamOpened, journal.LeftOpen,
		journal.AgentBegan, journal.AgentLeft, journal.Stalled, journal.Backlogged, journal.Updated, journal.Noise, journal.Descriptors, journal.Goroutines, journal.ProcessesScanned:
		return
	}
	if e.Method == cancelled || e.Kind == journal.Reply && e.Method != initialize && e.Outcome == journal.OK {
		return
	}
	l.recent = append(l.recent[max(0, len(l.recent)+1-recentKept):], *e)
}

// around words the events, and the lifecycle events that led up to the last of them, in order.
func (l *ledger) around(events []journal.Event) []string {
	if l.probe != "" && l.Audit == GatewayAudit {
		// The load and its faults befell an earlier process.
		return l.lines(slices.Clone(events))
	}
	until := l.now
	if len(events) > 0 {
		until = events[len(events)-1].At
	}
	before := slices.DeleteFunc(slices.Clone(l.recent), func(e journal.Event) bool { return e.At > until })
	all := slices.Concat(before[max(0, len(before)-context):], events)
	// However much came after it, the fault is the start of the story.
	for _, f := range slices.Backward(l.faults.kept) {
		if f.began.At <= until {
			all = append(all, f.began)
			break
		}
	}
	return l.lines(all)
}

func (l *ledger) lines(all []journal.Event) []string {
	slices.SortStableFunc(all, func(a, b journal.Event) int { return cmp.Compare(a.At, b.At) })
	var lines []string
	for i, e := range all {
		if !slices.Contains(all[:i], e) {
			words := describe(e)
			if l.Audit == GatewayAudit && len(l.upstreams) > 1 && e.Kind != journal.SubjectExited {
				words = l.upstreams[e.Upstream].Name + ": " + words
			}
			lines = append(lines, fmt.Sprintf("%8.3f s  %s", (e.At-l.loadBegan).Seconds(), words))
		}
	}
	return lines
}

func describe(e journal.Event) string {
	words := []string{strings.ReplaceAll(string(e.Kind), "-", " ")}
	add := func(present bool, format string, value any) {
		if present {
			words = append(words, fmt.Sprintf(format, value))
		}
	}
	add(e.Fault != "", "%s", e.Fault)
	add(e.Method != "", "%s", text.Line(e.Method, 40))
	add(e.Call != 0, "call=%d", e.Call)
	add(e.User != 0, "user=%d", e.User)
	add(e.Grant != 0, "grant=%d", e.Grant)
	add(e.Session != 0, "session=%d", e.Session)
	add(e.Bearer != 0 && e.Kind == journal.Request, "with the token of user %d", e.Bearer-1)
	add(e.Kind == journal.ConnOpened || e.Kind == journal.Request && e.Call != 0 && e.Conn != 0, "conn=%d", e.Conn)
	add(e.Digest != nil && e.Kind != journal.CallStarted, "%s", e.Digest)
	add(e.Replica != 0, "replica=%d", e.Replica)
	add(e.PID != 0, "pid=%d", e.PID)
	add(e.Kind == journal.Descriptors, "%d", e.N)
	add(e.Outcome != "", "-> %s", e.Outcome)
	add(e.Status >= 300, "%d", e.Status)
	add(e.Echo != 0 && e.Echo != e.Call, map[bool]string{false: "with the reply to call %d", true: "with the token of call %d"}[e.Kind == journal.FrontGot], e.Echo)
	add(e.Text != "" && e.Kind != journal.Request, "%s", text.Line(e.Text, 160))
	return strings.Join(words, " ")
}

// when words a moment of the journal for the user.
func (l *ledger) when(at time.Duration) string { return text.Duration(at - l.loadBegan) }

// quote words what a failed call was told.
func quote(c *call) string {
	if c.text == "" {
		return string(c.outcome)
	}
	return `"` + text.Line(c.text, 160) + `"`
}
