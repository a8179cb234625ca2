// Package chaos injects faults on a seeded schedule. It acts through the small
// interfaces of Target, and writes what each fault really did to the journal.
package chaos

import (
	"context"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/results/journal"
)

// Kind is one sort of fault.
type Kind struct {
	Name    string
	Family  string
	Summary string

	// effects go into its events, and are all that the checks know of it.
	effects journal.Effects
	// lasts is the default of Spec.For, and share that of Spec.Share.
	lasts time.Duration
	share float64
	needs []need
	// inject returns once the fault is healed, with its proof.
	inject func(context.Context, *injection) (string, error)
}

const (
	process    = "process"
	session    = "session"
	credential = "credential"
	caller     = "caller"
	network    = "network"
	backend    = "backend"

	brief = 300 * time.Millisecond
	spell = 500 * time.Millisecond
	// outage is long enough for a server's retries to show.
	outage = 2 * time.Second
)

// The effects that several faults share.
const (
	restarts = journal.Disrupts | journal.EndsSessions | journal.Restarts
	cuts     = journal.Disrupts | journal.CutsCalls
	starves  = journal.Disrupts | journal.FailsBackend
)

var kinds = []Kind{
	{"kill", process, "SIGKILL with calls in flight, then a new process; for= is the downtime",
		restarts | cuts, brief, 0, []need{restartable}, kill},
	{"restart", process, "SIGTERM, then a new process; for= is the downtime",
		restarts, brief, 0, []need{restartable}, restart},
	{"flap", process, "a kill, and a second one inside the recovery handshake",
		restarts | cuts | journal.StrikesTwice, brief, 0, []need{owned, sessions}, flap},
	{"pause", process, "SIGSTOP, and SIGCONT after for=",
		journal.Disrupts, spell, 0, []need{owned}, pause},
	{"upgrade", process, "a restart with another revision and another tool list",
		restarts | journal.ChangesTools, brief, 0, []need{builtIn}, upgrade},
	{"deploy", process, "replicas are replaced one by one, or --deploy-cmd runs; for= is the time from SIGTERM to SIGKILL",
		journal.Disrupts | journal.Deploys, 0, 0, []need{sockets, deployable, drainable}, deploy},
	{"expire-session", session, "the process lives, but its sessions get 404, with or without a JSON-RPC body",
		journal.EndsSessions, 0, 0, []need{sockets, sessions}, expireSession},
	{"fail-handshake", session, "sessions end, and the next initialize or notifications/initialized fails or is slow",
		journal.Disrupts | journal.EndsSessions, brief, 0, []need{sessions}, failHandshake},
	{"rotate-token", credential, "share= of the users get a new token; the old one is refused after for=",
		journal.ChangesTokens, brief, 1, []need{ownClient, tokens}, rotateToken},
	{"expire-token", credential, "share= of the users get 401 until they refresh their token",
		journal.ChangesTokens, 0, 1, []need{refreshes, sockets, tokens}, expireToken},
	{"revoke-token", credential, "share= of the users get 401, refresh or not, until a new grant after for=",
		journal.Disrupts | journal.ChangesTokens, brief, 0.5, []need{ownClient, sockets, tokens}, revokeToken},
	{"cancel", caller, "share= of the calls are cancelled while waiting, connecting and in flight",
		journal.CancelsCalls, spell, 0.1, nil, cancel},
	{"reconfigure", caller, "the server's entry is replaced, or removed and added, under load",
		journal.ReplacesEntry, 0, 0, []need{ownClient}, reconfigure},
	{"shutdown", caller, "the subject is told to stop with calls in flight",
		journal.StopsClient, 0, 0, []need{stoppable}, shutdown},
	{"reset", network, "share= of the connections are reset, with calls in flight",
		cuts, 0, 1, []need{sockets}, reset},
	{"blackhole", network, "bytes are swallowed for a while; then the connections that lost some are reset",
		cuts, spell, 0, []need{sockets}, blackhole},
	{"latency", network, "replies are delayed by 50 to 150 ms",
		0, spell, 0, nil, latency},
	{"drop-stream", network, "event streams are cut: the listener's, and replies in mid-stream",
		journal.Disrupts, 0, 0, []need{sockets}, dropStream},
	{"idle-cut", network, "connections that stay quiet for for= are dropped, and neither end is told",
		journal.Disrupts | journal.CutsIdle, 0, 0, []need{sockets}, idleCut},
	{"http-error", network, "share= of the requests get 429 with Retry-After, 502 or 503, with an HTML body",
		journal.Disrupts, spell, 0.2, []need{sockets}, httpError},
	{"backend-hang", backend, "the server's API or database answers nothing; backend= picks one host",
		starves, outage, 0, []need{behind}, backendHang},
	{"backend-slow", backend, "each request to it is held for by=, 1 s by default",
		starves, outage, 0, []need{behind}, backendSlow},
	{"backend-error", backend, "share= of the requests to it get status=, 503 by default; a 429 has Retry-After",
		starves, outage, 1, []need{behind}, backendError},
	{"backend-reset", backend, "connections to it are reset: first once a request has arrived, then before",
		starves, spell, 0, []need{behind}, backendReset},
}

// Effects is what the fault does, or nothing if there is no such fault.
func (s Spec) Effects() journal.Effects {
	kind, _ := kindNamed(s.Kind)
	return kind.effects
}

// Kinds lists every fault.
func Kinds() []Kind { return slices.Clone(kinds) }

func kindNamed(name string) (Kind, bool) {
	i := slices.IndexFunc(kinds, func(k Kind) bool { return k.Name == name })
	if i < 0 {
		return Kind{}, false
	}
	return kinds[i], true
}

// Traits are the facts about an upstream and its client that decide which faults apply.
type Traits struct {
	Stdio       bool
	BuiltIn     bool
	Owned       bool
	Restartable bool
	// NoSIGTERM is true if this system cannot ask the server to end or, with Foreign, the audited program.
	NoSIGTERM bool
	// DeployCmd is true if the user gave a command that deploys it.
	DeployCmd bool
	// Sessions is true if there is a handshake whose result the server can forget.
	Sessions bool
	// Tokens is true if new tokens can be had.
	Tokens bool
	// Foreign is true if the client is another program, which cannot be handed anything.
	Foreign bool
	// SelfRefreshing is true if such a program gets its own tokens.
	SelfRefreshing bool
}

// need is a trait that a fault cannot do without.
type need struct {
	met     func(Traits) bool
	missing string
}

var (
	restartable = need{func(t Traits) bool { return t.Restartable },
		"mcpquake did not start this server; give it a command, or --restart-cmd"}
	deployable = need{func(t Traits) bool { return (t.Owned || t.DeployCmd) && !t.Foreign },
		"it needs a server of yours that mcpquake starts, or --deploy-cmd"}
	drainable = need{func(t Traits) bool { return !t.NoSIGTERM || t.DeployCmd },
		"a deploy sends SIGTERM, and there is none on Windows; give --deploy-cmd"}
	stoppable = need{func(t Traits) bool { return !t.NoSIGTERM || !t.Foreign },
		"it sends the audited program SIGTERM, and there is none on Windows"}
	owned = need{func(t Traits) bool { return t.Owned },
		"it signals the server's process, and mcpquake did not start this one"}
	behind = need{func(t Traits) bool { return t.Owned && !t.BuiltIn },
		"it needs a server of yours that mcpquake starts"}
	builtIn   = need{func(t Traits) bool { return t.BuiltIn }, "only the built-in server has a second build"}
	sockets   = need{func(t Traits) bool { return !t.Stdio }, "it acts on HTTP, and this server is stdio"}
	sessions  = need{func(t Traits) bool { return t.Sessions }, "this server keeps no sessions"}
	tokens    = need{func(t Traits) bool { return t.Tokens }, "a fixed token cannot be replaced; use --token-cmd"}
	refreshes = need{func(t Traits) bool { return !t.Foreign || t.SelfRefreshing },
		"the audited program cannot get a new token; hand it {upstream_client_id} and {upstream_client_secret}"}
	ownClient = need{func(t Traits) bool { return !t.Foreign },
		"an audited program cannot be handed new settings while it runs"}
)

// Obstacle says why the named fault cannot apply, or returns "" if it can.
func Obstacle(name string, t Traits) string {
	kind, known := kindNamed(name)
	if !known {
		return "there is no such fault"
	}
	for _, n := range kind.needs {
		if !n.met(t) {
			return n.missing
		}
	}
	return ""
}
