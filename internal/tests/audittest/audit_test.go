package audittest

import (
	"strings"
	"testing"
)

const (
	twoKills = "--fault kill,count=2 --duration 3s --concurrency 16 "
	oneKill  = "--fault kill --duration 2s --concurrency 16 "
	front    = "--url http://127.0.0.1:{port}/mcp "

	renews     = "one-initialize-per-restart recovers every-call-ends no-needless-failure no-duplicate-effect no-crossed-reply clean-handshake "
	overHTTP   = renews + "connections-reused no-session-leak "
	overStdio  = renews + "no-process-leak "
	underFault = "cancel-isolated "
)

func TestSoundGatewaysPass(t *testing.T) {
	judge(t, []example{
		{name: "default/go", subject: "go {upstream_url}", passes: overHTTP + underFault, whole: true},
		{name: "default/http front", flags: front, subject: "node --port {port} {upstream_url}", passes: overHTTP + underFault, whole: true},
		{name: "default/stdio upstream", subject: "node {upstream_cmd}", passes: overStdio + underFault, whole: true},
		{name: "kills/go", flags: twoKills, subject: "go {upstream_url}", passes: overHTTP, says: "2 restarts, 2 initializes"},
		{name: "kills/node", flags: twoKills, subject: "node {upstream_url}", passes: overHTTP, says: "2 restarts, 2 initializes"},
		{name: "kills/http front and stdio upstream", flags: twoKills + front, subject: "node --port {port} {upstream_cmd}", passes: overStdio},
		{name: "token", flags: oneKill, subject: "node --token {upstream_token} {upstream_url}", passes: overHTTP},
		{name: "template", flags: oneKill + "--template testdata/gateway.json", subject: "node --config {config}", passes: overHTTP},
		{name: "2024-11-05/discover refused", flags: oneKill, subject: "node --revision 2024-11-05 {upstream_cmd}", passes: overStdio, spoke: "2024-11-05"},
		{name: "2025-03-26/http front", flags: oneKill + front, subject: "node --revision 2025-03-26 --port {port} {upstream_url}", passes: overHTTP, spoke: "2025-03-26"},
		{name: "2025-03-26/discover ignored", flags: oneKill, subject: "node --revision 2025-03-26 --discover silence {upstream_url}", passes: overHTTP},
		{name: "discover forwarded/http", flags: oneKill, subject: "node --revision 2025-03-26 --discover forward {upstream_url}", passes: overHTTP},
		{name: "discover forwarded/stdio", flags: oneKill, subject: "node --revision 2024-11-05 --discover forward {upstream_cmd}", passes: overStdio},
		{name: "per-client", flags: oneKill + front + "--policy per-client --users 3", subject: "node --policy per-client --port {port} {upstream_url}", passes: overHTTP},
		{name: "per-call", flags: oneKill + "--policy per-call", subject: "node --policy per-call {upstream_url}", passes: "one-initialize-per-restart recovers no-session-leak"},
		{name: "shutdown/stdio front", flags: "--fault shutdown --duration 2s", subject: "node {upstream_url}", passes: "drains-on-shutdown no-session-leak"},
		{name: "shutdown/http front", flags: "--fault shutdown --duration 2s " + front, subject: "node --port {port} {upstream_cmd}", passes: "drains-on-shutdown no-process-leak"},
		{name: "shutdown/behind a launcher", flags: "--fault shutdown --duration 2s " + front,
			subject: "sh testdata/launcher.sh --port {port} {upstream_cmd}", passes: "drains-on-shutdown no-process-leak"},
		{name: "fault that cannot apply", flags: oneKill + "--fault reset", subject: "node {upstream_cmd}", passes: "one-initialize-per-restart",
			unclear: "recovers", says: "the reset was asked for, and not injected"},
	})
}

func TestDefectsFailTheirCheck(t *testing.T) {
	var examples []example
	for _, defect := range []example{
		{name: "storm", flags: twoKills, fails: "one-initialize-per-restart", may: "no-session-leak"},
		{name: "dead-session", flags: oneKill + "--recover-within 2s", fails: "recovers", may: "one-initialize-per-restart no-needless-failure"},
		{name: "lose-calls", flags: twoKills + "--timeout 5s", fails: "every-call-ends"},
		{name: "resend", flags: twoKills, fails: "no-duplicate-effect"},
		{name: "cross-replies", flags: oneKill, fails: "no-crossed-reply"},
		{name: "connection-per-call", flags: oneKill, fails: "connections-reused"},
	} {
		for _, language := range []string{"go", "node"} {
			e := defect
			e.name, e.subject = defect.name+"/"+language, language+" --defect "+defect.name+" {upstream_url}"
			examples = append(examples, e)
		}
	}
	judge(t, append(examples,
		example{name: "crash", flags: oneKill, subject: "node --defect crash {upstream_url}", fails: "recovers", says: "the gateway gave up"},
		example{name: "deaf", flags: "--fault none --duration 2s --timeout 2s --concurrency 8", subject: "go --defect deaf {upstream_url}",
			fails: "every-call-ends no-needless-failure"},
		example{name: "hangs after the last fault", flags: oneKill + "--timeout 3s", subject: "go --defect hangs-once-recovered {upstream_url}",
			fails: "every-call-ends", may: "no-needless-failure"},
		example{name: "no-cancel", flags: "--fault cancel --duration 2s", subject: "node --defect no-cancel {upstream_url}", fails: "cancel-isolated"},
		example{name: "orphan", flags: front + "--fault none --duration 1s", subject: "node --defect orphan --port {port} {upstream_cmd}", fails: "no-process-leak"},
		example{name: "no-drain", flags: "--fault shutdown --duration 2s", subject: "node --defect no-drain {upstream_cmd}", fails: "drains-on-shutdown"},
		example{name: "per-client held to shared", flags: oneKill + front + "--users 3 --policy shared",
			subject: "node --policy per-client --port {port} {upstream_url}", fails: "one-initialize-per-restart"},
		example{name: "per-call held to shared", flags: oneKill + "--policy shared", subject: "node --policy per-call {upstream_url}", fails: "one-initialize-per-restart"},
	))
}

// A replay cannot show that events are still recorded. These audits do, on verdicts that rest on no deadline.
func TestQuickLiveAudits(t *testing.T) {
	t.Parallel()
	const light = "--duration 500ms --concurrency 2 "
	for _, e := range []example{
		{name: "stdio front", flags: light + "--fault reset,at=200ms", subject: "go --defect resend {upstream_url}", fails: "no-duplicate-effect"},
		{name: "http front", flags: light + front + "--fault rotate-token", subject: "node --port {port} {upstream_cmd}",
			passes: "no-crossed-reply clean-handshake no-process-leak", unclear: "recovers"},
	} {
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			e.checkLive(t, 1)
		})
	}
}

func TestSubjectThatNeverStarts(t *testing.T) {
	t.Parallel()
	const complains = "echo the config is missing >&2; exit 7"
	for _, c := range []struct {
		name, flags string
		command     []string
		says        []string
	}{
		{"stdio front", "", []string{"sh", "-c", complains, "{upstream_url}"}, []string{"the config is missing", "exit status 7"}},
		{"http front", front, []string{"sh", "-c", complains, "{upstream_url}", "{port}"}, []string{"the config is missing", "exit status 7"}},
		{"no such program", "", []string{"./no-such-gateway", "{upstream_url}"}, []string{"no-such-gateway"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			code, _, stderr := audit(t, t.TempDir(), strings.Fields(c.flags), c.command...)
			for _, words := range c.says {
				if code != 3 || !strings.Contains(stderr, words) {
					t.Errorf("exit %d, want 3 and %q:\n%s", code, words, stderr)
				}
			}
		})
	}
}
