package scenario

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/results/journal"
)

// Deploy is the fault that replaces a server under load.
const Deploy = "deploy"

const maxReplicas = 64

type (
	replicas  int
	processID int
	balance   string
)

func (v *replicas) UnmarshalText(s []byte) error  { return readCount(v, s, maxReplicas) }
func (v *processID) UnmarshalText(s []byte) error { return readCount(v, s, 1<<31-1) }
func (v *balance) UnmarshalText(s []byte) error   { return readKeyword(v, "way to balance", s) }

func (balance) choices() []string {
	return []string{journal.RoundRobin, journal.BySession, journal.ByCookie}
}

// cannotReplicate says why mcpquake cannot run two processes of the server behind its balancer, or returns "".
func (b *builder) cannotReplicate(u Upstream) string {
	switch {
	case u.Transport == Stdio:
		return "a stdio server has no replicas; add --url 'http://127.0.0.1:{port}/mcp'"
	case !u.Owned():
		return "mcpquake does not start this server; give its command after --"
	case !u.BuiltIn() && !strings.Contains(u.URL, portMark):
		return "each process needs a port of its own; put {port} in the URL and the command"
	case u.TLS || strings.HasPrefix(strings.ToLower(u.URL), "https:"):
		return "mcpquake's balancer speaks plain HTTP; run the server without TLS"
	case u.MetricsURL != "":
		return "--metrics-url would read only one of the processes; remove it, as mcpquake samples them itself"
	case b.remote:
		return "a fleet cannot do this; use mcpquake on one machine"
	}
	return ""
}

// checkDeployment fills in and checks how the server is replicated, deployed and watched.
func (b *builder) checkDeployment(s server, u *Upstream) error {
	if s.Replicas.Given() {
		u.Replicas, u.Balance = int(s.Replicas.Value), string(s.Balance.Or(journal.RoundRobin))
	}
	u.DeployCmd, u.MetricsURL, u.PID = string(s.DeployCmd.Value), string(s.MetricsURL.Value), int(s.PID.Value)
	if why := b.cannotReplicate(*u); why != "" && s.Replicas.Given() {
		return s.Replicas.Errorf("%s, or remove this", why)
	}
	if _, err := parseAddress(u.MetricsURL, u.MetricsURL); s.MetricsURL.Given() && err != nil {
		return s.MetricsURL.Errorf("not an HTTP URL; write it like http://127.0.0.1:9464/metrics")
	}
	when := func(condition bool, why string, settings ...given) error {
		if !condition {
			return nil
		}
		return refuse(why, settings...)
	}
	return cmp.Or(
		when(!s.Replicas.Given(), "there is nothing to balance; add --replicas 2, or remove this", s.Balance),
		when(s.Replicas.Given(), "mcpquake deploys the replicas that it starts; remove this, or --replicas", s.DeployCmd),
		when(u.BuiltIn() || u.Transport == Stdio, "this is for an HTTP server of your own; add --url, or remove this", s.DeployCmd, s.MetricsURL, s.PID),
		when(s.MetricsURL.Given(), "--metrics-url already says where to read the server's resources; use one or the other", s.PID),
		when(u.Owned(), "mcpquake starts this server, and so watches it already; remove this, or give --url alone", s.PID),
		when(!u.Owned() && strings.Contains(u.MetricsURL, portMark), "{port} is for a server that mcpquake starts; write the real port", s.MetricsURL),
		when(b.remote, "a fleet cannot do this; use mcpquake on one machine, or remove this", s.DeployCmd, s.PID))
}

// checkDeploy refuses a deploy of a server for which there is no way to do one.
func (b *builder) checkDeploy(item at[fault], u Upstream) error {
	if u.DeployCmd != "" {
		return refuse("for= is the time between SIGTERM and SIGKILL, which --deploy-cmd decides; remove it", item.Value.For)
	}
	if why := b.cannotReplicate(u); why != "" {
		return item.Errorf("%s cannot be deployed: %s, or add --deploy-cmd", u.Shown, why)
	}
	return nil
}

// deployCommands makes a deploy the default fault where there is a command for one, and refuses a command that would never run.
func (b *builder) deployCommands() error {
	byDefault := b.Faults == nil
	for i, u := range b.Upstreams {
		switch {
		case u.DeployCmd == "" || b.Deploys(i) && slices.ContainsFunc(b.Arms, Tapped):
		case byDefault && slices.ContainsFunc(b.Arms, Tapped):
			b.Faults = append(b.Faults, Fault{Kind: Deploy, Upstream: i})
		case byFlag(b.document.DeployCmd):
			return b.document.DeployCmd.Errorf("nothing would run it; add --fault deploy and the chaos arm, or remove this")
		}
	}
	return nil
}

// Deploys reports whether a deploy is among the faults for that upstream.
func (sc *Scenario) Deploys(upstream int) bool {
	return slices.ContainsFunc(sc.Faults, func(f Fault) bool { return f.Kind == Deploy && (f.Upstream < 0 || f.Upstream == upstream) })
}
