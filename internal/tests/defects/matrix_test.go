//go:build linux

package defects

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/tests/recorded"
	"github.com/mcpquake/mcpquake/results"
)

// story is a scenario, and the defects that it must expose.
type story struct {
	name, scenario string
	suspects       []suspect
}

type suspect struct {
	defect defect
	check  string
	// summary and evidence are patterns that the failed check must match.
	summary, evidence string
	// also lists the other rules that the defect really breaks. Any further failure is a false accusation.
	also []string
}

const (
	oneInitialize = "one-initialize-per-restart"
	recovers      = "recovers"
	callsEnd      = "every-call-ends"
	needless      = "no-needless-failure"
	goroutines    = "no-goroutine-leak"
	processes     = "no-process-leak"
	descriptors   = "no-fd-leak"
	sessions      = "no-session-leak"
	reuse         = "connections-reused"
	crossed       = "no-crossed-reply"
	duplicates    = "no-duplicate-effect"
	tokens        = "no-stale-token"
	cancels       = "cancel-isolated"
	handshakes    = "clean-handshake"
	retries       = "bounded-retries"
	subscriptions = "subscriptions-survive"
	catalogue     = "fresh-catalogue"
	drains        = "drains-on-shutdown"
)

const brief = "concurrency: 8\nduration: 2s\nrecover-within: 3s\n"

// wrapped is a server that, behind its wrapper, does not exit when its input ends.
const wrapped = `
command: [sh, -c, '("$0" __serve --transport stdio; exec sleep 60); exit', SELF]
protocol: 2025-11-25
tool: wait
faults: none
args: {ms: 50, message: "{{id}}"}`

var stories = []story{
	{"kill", brief + "timeout: 4s\nfaults: ['kill,for=700ms']", []suspect{
		{everyCallerRenews, oneInitialize, "an initialize came with no lost session", "request initialize", []string{sessions}},
		{keepsDeadSession, recovers, "after the kill ended, calls still fail with .*404", "-> stale 404", []string{oneInitialize, needless}},
		{forgetsCalls, callsEnd, "until its timeout, after its reply was lost", "(?s)-> lost.*-> timeout", nil},
		{bodyNotClosed, descriptors, "descriptors? open after close", "(?s)baseline.*after-close", []string{goroutines}},
		{neverReuses, reuse, `\d+ new connections for \d+ calls`, "conn opened|request tools/call", nil},
		{tightLoop, retries, "attempts to connect in an outage", "(?s)outage began.*outage ended", nil},
	}},
	// Several expiries, as one may meet a single call, which has no sibling to fail.
	{"expiry", brief + "faults: ['expire-session,count=3']", []suspect{
		{siblingsFail, needless, "it only met a stale session", "-> stale 404", nil},
		{staleSessionID, handshakes, "carried an old session's id", `request initialize session=\d`, []string{needless}},
		{staleRevision, handshakes, "carried an old session's revision header", "request initialize", nil},
	}},
	// A rate, as a closed loop would go on until there had been enough calls to judge its connections.
	{"light-load", "rate: 20\nduration: 4s\nfaults: ['kill,at=3s']", []suspect{
		{sessionPerCall, oneInitialize, "an initialize came with no lost session", "request initialize", []string{reuse, retries}},
	}},
	{"reset", brief + "faults: [reset]", []suspect{
		{resends, duplicates, "reached the server 2 times", "(?s)request tools/call.*-> lost.*request tools/call", nil},
	}},
	{"rotation", brief + "faults: [rotate-token]", []suspect{
		// A call that holds the evicted entry may open a session on it that nothing closes.
		{evictsUnderCall, needless, "the client closed its session", "request DELETE", []string{oneInitialize, sessions}},
		{abandonsOldEntry, sessions, "session 1, .* was never deleted", "reply initialize session=1", nil},
		{capturesToken, tokens, "began after the rotation, and carried the old token", "(?s)rotated grant=1.*request tools/call", []string{recovers, needless, sessions}},
	}},
	{"token-expiry", "concurrency: 24\nduration: 2s\nfaults: ['expire-token,count=3']", []suspect{
		{refreshStorm, tokens, "refreshed more than once for one expiry", "refreshed", nil},
	}},
	{"users", brief + "users: 2\nfaults: none", []suspect{
		{usersShareToken, crossed, "of user 1 carried the token of user 0", "call started .*user=1", nil},
		{usersShareSession, crossed, "of user 1 went on the session of user 0", "request tools/call .*user=1 session=1", nil},
	}},
	{"cancel", brief + "faults: ['rotate-token,count=3', 'cancel,share=30%']", []suspect{
		{cancelCloses, needless, "the client closed its session|no fault was near", "request DELETE", []string{oneInitialize, cancels}},
		{tiedHandshake, cancels, "took the shared handshake down|was not cancelled, but failed",
			"reply initialize .*-> hung-up|broken .*context canceled", []string{needless}},
		{silentCancel, cancels, "the server was never told", "call cancelled", nil},
	}},
	{"subscription", brief + "subscriptions: [quake://ticks]\nfaults: [restart]", []suspect{
		{noReplay, subscriptions, "subscriber 1 had no update", "updated", nil},
		{secondSession, subscriptions, "used two sessions at once", "request tools/call", []string{oneInitialize}},
		{listenerOutlives, goroutines, `goleak found \d+ goroutines? after close`, "defects|net/http", []string{descriptors}},
	}},
	{"upgrade", brief + "faults: [upgrade]", []suspect{
		{cachesTools, catalogue, "the tool list lacks edition-1", "(?s)upgraded edition-1.*catalogue", nil},
	}},
	{"shutdown", brief + "faults: [shutdown]", []suspect{
		{exitsAtOnce, drains, "was in flight at the shutdown, and failed", "shutdown began", nil},
	}},
	{"stdio", "transport: stdio\nconcurrency: 8\nduration: 4s\nfaults: ['rotate-token,at=500ms']", []suspect{
		{tokenInStdioKey, processes, "2 servers were running at once, for 1 session", "(?s)spawned.*spawned", []string{oneInitialize}},
		{reusesIDs, crossed, `call \d+ got the reply to call \d+`, "with the reply to call", nil},
	}},
	// The server is slow to start again, so a later change lands in the connect that the first set off.
	// A change waits for a reply to hold back, and the long calls keep those coming.
	{"slow-start", `
command: [sh, -c, 'mkdir "$1" 2>/dev/null || sleep 4; exec "$0" __serve --transport stdio', SELF, FOLDER/started]
protocol: 2025-11-25
tool: wait
args: {ms: 500, jitter_ms: 3500, message: "{{id}}"}
rate: 10
duration: 3s
timeout: 30s
recover-within: 20s
faults: ['reconfigure,at=1500ms', 'reconfigure,at=2s', 'reconfigure,at=2700ms']`, []suspect{
		{closeDuringConnect, processes, `process \d+ was left behind`, "process left pid=", []string{goroutines, descriptors}},
	}},
	{"wrapper", brief + wrapped, []suspect{
		{killsOnlyWrapper, processes, `process \d+ was left behind: sleep`, "process left pid=", nil},
	}},
}

func TestMatrix(t *testing.T) {
	t.Parallel()
	for seed := 1; seed <= recorded.Seeds(t); seed++ {
		for _, s := range stories {
			var judged []string
			for _, sus := range s.suspects {
				judged = append(judged, sus.check)
				t.Run(fmt.Sprintf("%s/%s/seed=%d", s.name, sus.defect, seed), func(t *testing.T) {
					t.Parallel()
					sus.requireCaught(t, try(t, s.name+"/"+string(sus.defect), sus.defect, seed, s.scenario))
				})
			}
			for _, sound := range []defect{soundPool, soundPlain} {
				t.Run(fmt.Sprintf("%s/%s/seed=%d", s.name, sound, seed), func(t *testing.T) {
					t.Parallel()
					try(t, s.name+"/"+string(sound), sound, seed, s.scenario).requireSound(t, judged...)
				})
			}
		}
	}
}

func (s suspect) requireCaught(t *testing.T, tr trial) {
	t.Helper()
	own := tr.check(s.check)
	switch {
	case own.Verdict != results.Fail:
		t.Errorf("not caught by %s", show(own))
	case !regexp.MustCompile(s.summary).MatchString(own.Summary), !regexp.MustCompile(s.evidence).MatchString(strings.Join(own.Evidence, "\n")):
		t.Errorf("want a summary with %q and evidence with %q, got %s", s.summary, s.evidence, show(own))
	case tr.verdict != results.Fail:
		t.Errorf("the verdict is %s", tr.verdict)
	}
	for _, other := range tr.Checks {
		if other.Verdict == results.Fail && other.Name != s.check && !slices.Contains(s.also, other.Name) {
			t.Errorf("falsely accused by %s", show(other))
		}
	}
}

func TestEveryCheckHasADefect(t *testing.T) {
	for _, name := range recorded.ClientChecks {
		known := slices.ContainsFunc(analysis.Checks(), func(c analysis.Description) bool { return c.Name == name })
		if !known || len(caughtBy(name)) == 0 {
			t.Errorf("nothing shows that %s can fail", name)
		}
	}
}

func caughtBy(check string) (defects []defect) {
	for _, s := range stories {
		for _, sus := range s.suspects {
			if sus.check == check {
				defects = append(defects, sus.defect)
			}
		}
	}
	return defects
}
