package scenario

// verbs is a set of the verbs that take a scenario.
type verbs uint

const (
	run verbs = 1 << iota
	audit
	contract
	gate
	compare
	soak
	capacity
	initialize

	// loads are the verbs that send load, and so take a scenario file.
	loads    = run | audit | gate | soak | capacity
	connects = loads | contract | initialize
	observes = run | audit | soak
	saves    = loads | contract | compare
)

var verbsByName = map[string]verbs{
	"run": run, "audit": audit, "contract": contract, "gate": gate,
	"compare": compare, "soak": soak, "capacity": capacity, "init": initialize,
}

// option is one flag. Its name is also a key of the document, whose type reads its value.
type option struct {
	name string
	// value names the flag's value in the help. A switch has none.
	value string
	verbs verbs
	group string
	help  string
}

const (
	sidesGroup    = "The two sides"
	subjectGroup  = "A gateway"
	serverGroup   = "The server"
	accessGroup   = "Access"
	callsGroup    = "What to call"
	loadGroup     = "Load"
	faultsGroup   = "Faults"
	verdictGroup  = "Verdict"
	watchingGroup = "Monitoring"
	poolGroup     = "The pool"
	outputGroup   = "Output"
)

// options is in the order of the help. A name comes twice where it means
// something else to another verb.
var options = []option{
	{"base", "CMD", gate, sidesGroup, "the old server: one shell-quoted command, or the URL of one that is running"},
	{"head", "CMD", gate, sidesGroup, "the new server, likewise"},
	{"base-driver", "FILE", gate, sidesGroup, "to gate the client instead: the old build of mcpquake"},
	{"head-driver", "FILE", gate, sidesGroup, "the new build of mcpquake"},

	{"url", "URL", connects &^ audit, serverGroup, "an HTTP server; with a command, mcpquake starts it, and {port} is a free port"},
	{"env", "K=V", connects &^ audit, serverGroup, "add to the command's environment (repeatable)"},
	{"dir", "DIR", connects &^ audit, serverGroup, "the folder that the command runs in"},
	{"config", "FILE", connects, serverGroup, "take the server from a host's mcp.json"},
	{"server", "NAME", connects, serverGroup, "the entry of that file, if it has several"},
	{"transport", "NAME", connects &^ audit, serverGroup, "http, stdio or sse (default: stdio for a command, sse for a URL that ends in /sse, else http)"},
	{"protocol", "REVISION", connects &^ audit, serverGroup, "an MCP revision, or auto (default auto; 2025-11-25 for the built-in server)"},
	{"tls", "", connects &^ audit, serverGroup, "run the built-in server with TLS"},
	{"http2", "", connects &^ audit, serverGroup, "speak HTTP/2, which needs TLS"},
	{"replicas", "N", run | soak | capacity, serverGroup, "start this many copies of an HTTP server, behind a balancer"},
	{"balance", "NAME", run | soak | capacity, serverGroup, "how that routes requests: round-robin, session or cookie (default round-robin)"},

	{"url", "URL", audit, serverGroup, "where it serves HTTP; with a command, mcpquake starts it, and {port} is a free port (default: it speaks stdio)"},
	{"protocol", "REVISION", audit, serverGroup, "the MCP revision to speak to it (default auto)"},
	{"env", "K=V", audit, serverGroup, "add to its environment; takes placeholders (repeatable)"},
	{"dir", "DIR", audit, serverGroup, "the folder that it runs in"},
	{"transport", "NAME", audit, serverGroup, "what a server speaks or, for a gateway, what {upstream_url} does: http, stdio or sse"},

	{"front", "NAME", audit, subjectGroup, "http or sse at that URL (default: sse if it ends in /sse)"},
	{"upstream-protocol", "REVISION", audit, subjectGroup, "the newest revision that the server behind it speaks, or 2026-07-28-only (default 2025-11-25)"},
	{"template", "FILE", audit, subjectGroup, "a configuration file with placeholders; {config} is the filled-in copy"},
	{"setup-cmd", "CMD", audit, subjectGroup, "runs once it listens, to register its servers; takes placeholders"},
	{"no-probes", "", audit, subjectGroup, "leave out the probes, for which a gateway is started a second time"},
	{"policy", "NAME", audit, subjectGroup, "the upstream sessions that it promises: shared, per-client or per-call (default shared)"},

	{"header", "'K: V'", connects, accessGroup, "send this header (repeatable)"},
	{"token-env", "NAME", connects, accessGroup, "the environment variable that holds a bearer token"},
	{"token-cmd", "CMD", connects, accessGroup, "prints a token, given the user's index; runs again on a 401 or a rotation"},
	{"client-id", "ID", connects, accessGroup, "get tokens as this OAuth client, from the issuer that the server names; {user} is the user's index"},
	{"client-secret-env", "NAME", connects, accessGroup, "the environment variable that holds that client's secret"},
	{"scope", "SCOPES", connects, accessGroup, "what that client asks for (default: what the server names)"},
	{"ca-cert", "FILE", connects, accessGroup, "trust this PEM certificate"},

	{"tool", "NAME", loads, callsGroup, "the tool to call (default: one marked read-only)"},
	{"args", "JSON", loads, callsGroup, "its arguments, or @FILE; {{id}} in a string is unique to each call"},
	{"idempotent", "", loads, callsGroup, "a call that may have run can be sent again"},
	{"resource", "URI", loads, callsGroup, "read this resource (repeatable)"},
	{"subscribe", "URI", observes, callsGroup, "stay subscribed to this resource (repeatable)"},
	{"users", "N", loads, callsGroup, "how many users call, each with a credential of their own"},

	{"rate", "N", loads &^ capacity, loadGroup, "open loop: calls a second; with journeys, new agents a second"},
	{"arrivals", "NAME", loads, loadGroup, "how an open loop spaces calls: constant or poisson (default constant)"},
	{"concurrency", "N", loads &^ capacity, loadGroup, "closed loop: calls in flight, or with journeys agents at once; with a rate, a cap on them"},
	{"concurrency", "N", capacity, loadGroup, "a cap on calls in flight; with journeys, about how many agents to expect"},
	{"duration", "D", observes, loadGroup, "how long each arm lasts, such as 30s or 8h"},
	{"duration", "D", gate | capacity, loadGroup, "the whole time budget, such as 40s"},
	{"calls", "N", run | audit, loadGroup, "stop each arm after this many calls instead; with journeys, agents"},
	{"warmup", "D", loads, loadGroup, "load that is not measured (default: at most 1s)"},
	{"timeout", "D", connects, loadGroup, "the limit for each call (default 10s)"},
	{"churn", "N", soak, loadGroup, "open and end up to this many sessions a second beside the calls, or 0 (default: up to 50, for an HTTP server that mcpquake starts with no scenario file)"},
	{"arms", "LIST", run, loadGroup, "of pooled, per-call, chaos and per-call-chaos (default: the first three)"},
	{"arms", "LIST", soak, loadGroup, "of pooled, per-call, chaos and per-call-chaos (default chaos)"},
	{"arms", "NAME", audit, loadGroup, "chaos, the only arm of an audit that has load"},
	{"arms", "NAME", gate, loadGroup, "pooled or per-call (default pooled)"},
	{"arms", "LIST", capacity, loadGroup, "of pooled and per-call (default pooled)"},
	{"seed", "N", loads, loadGroup, "the same seed gives the same calls and faults (default: random)"},
	{"shard", "I/N", run | soak, loadGroup, "send part I of N of the load; merge joins the results"},

	{"fault", "SPEC", observes, faultsGroup, "a kind from 'mcpquake list faults', or none, then any of at=D, every=D, count=N, for=D, share=F and upstream=NAME, as in kill,count=2 (repeatable; replaces the default set)"},
	{"fault", "none", capacity, faultsGroup, "leave out the kill that measures recovery"},
	{"overlap", "", observes, faultsGroup, "let faults strike at the same time"},
	{"restart-cmd", "CMD", run | soak | capacity, faultsGroup, "restarts a server that mcpquake did not start"},
	{"deploy-cmd", "CMD", run | soak, faultsGroup, "deploys the server, and returns when that is done; the deploy fault runs it"},

	{"assert", "EXPR", observes, verdictGroup, "fail unless it holds: 'p99<50ms', 'throughput>1000', 'chaos:errors<1%' for one arm, 'get_order.p99<10ms' for one operation (repeatable)"},
	{"strict", "", observes | contract, verdictGroup, "fail on a warning too"},
	{"allow", "CHECK", observes, verdictGroup, "make this check's failure a warning (repeatable)"},
	{"only", "CHECK", audit, verdictGroup, "run what this check needs, and report it alone (repeatable)"},
	{"recover-within", "D", observes | capacity, verdictGroup, "how soon calls must succeed after a fault (default 5s)"},
	{"session-ttl", "D", soak, verdictGroup, "how long the server may keep an abandoned session: half of the churned ones are abandoned, and growth is judged only past it"},
	{"margin", "SHARE", gate | compare, verdictGroup, "the slowdown that is tolerated (default 5%)"},
	{"fail-on", "WHAT", gate | compare, verdictGroup, "doubt, or regression to exit 0 when the verdict is inconclusive (default doubt)"},
	{"slo", "EXPR", capacity, verdictGroup, "what must hold (repeatable; default 'p99<100ms' and 'errors<1%')"},
	{"plan-rate", "N", capacity, verdictGroup, "say how many instances this many calls a second need"},
	{"plan-agents", "N", capacity, verdictGroup, "with journeys: say how many instances this many agents at once need"},
	{"headroom", "SHARE", capacity, verdictGroup, "what that plan leaves unused of each (default 30%)"},

	{"pprof-url", "URL", soak, watchingGroup, "the server's /debug/pprof, for its heap and goroutines"},
	{"metrics-url", "URL", run | soak | capacity, watchingGroup, "read the server's memory, CPU and descriptors from its Prometheus page"},
	{"pid", "N", run | soak | capacity, watchingGroup, "read them from this process and its descendants, which mcpquake did not start"},
	{"metrics-addr", "ADDR", soak, watchingGroup, "serve Prometheus metrics at this host:port"},

	{"idle-ttl", "D", loads &^ audit, poolGroup, "close an entry that is idle this long (default 5m)"},
	{"max-entries", "N", loads &^ audit, poolGroup, "the most entries that it holds (default 16384)"},
	{"driver", "FILE", run | soak | capacity, poolGroup, "send the load from another build of mcpquake"},

	{"out", "DIR", saves, outputGroup, "where results go (default: a new folder under mcpquake-results)"},
	{"journal", "KIND", observes, outputGroup, "sample, or full to keep every event, up to 1 GiB an arm, for 'mcpquake judge' (default sample)"},
	{"json", "", saves, outputGroup, "print result.json on stdout, and the rest on stderr"},
}

// fileOnly gives the verbs that use each key that has no flag.
var fileOnly = map[string]verbs{"command": connects, "upstreams": run | soak | capacity, "mix": loads, "journeys": loads, "stages": observes}
