package scenario

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/results/journal"
)

// Deploy is the fault that replaces a server under load.
const Deploy = "deploy"

// RoutingLag is how long a deploy goes on routing to a replica that it has begun to stop.
const RoutingLag = time.Second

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
	if err := b.checkRollout(s, u); err != nil {
		return err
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

// checkRollout fills in and checks the settings of a deploy that mcpquake does itself.
func (b *builder) checkRollout(s server, u *Upstream) error {
	if s.PreStop.Given() {
		u.PreStop = &s.PreStop.Value
	}
	switch why := b.cannotReplicate(*u); {
	case u.DeployCmd != "":
		return refuse("--deploy-cmd does the whole deploy; use one or the other", s.DeployTo, s.PreStop)
	case why != "":
		return refuse(why+", or remove this", s.DeployTo, s.PreStop)
	case u.BuiltIn() || !s.DeployTo.Given():
		return refuse("this rolls from a build of your own; add --url, and the old build's command after --", s.DeployTo)
	}
	next := s
	next.Command, next.DeployTo, next.Config, next.Entry = s.DeployTo, at[command]{}, at[path]{}, at[word]{}
	to, err := b.upstream(next, u.Name)
	u.DeployTo = &to
	return err
}

// BeforeSIGTERM is the preStop sleep. The built-in server stops listening at once, so it comes with the one that it needs.
func (u Upstream) BeforeSIGTERM() time.Duration {
	switch {
	case u.PreStop != nil:
		return *u.PreStop
	case u.BuiltIn():
		return RoutingLag
	}
	return 0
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

// deployCommands makes a deploy the default fault where there is a command for one, and refuses a setting that no deploy would use.
func (b *builder) deployCommands() error {
	byDefault, tapped := b.Faults == nil, slices.ContainsFunc(b.Arms, Tapped)
	for i, u := range b.Upstreams {
		if byDefault && tapped && (u.DeployCmd != "" || u.DeployTo != nil) {
			b.Faults = append(b.Faults, Fault{Kind: Deploy, Upstream: i})
		}
	}
	const remedy = "; add --fault deploy and the chaos arm, or remove this"
	switch d := b.document; {
	case tapped && b.Deploys(0):
	case byFlag(d.DeployCmd):
		return d.DeployCmd.Errorf("nothing would run it" + remedy)
	case byFlag(d.DeployTo):
		return d.DeployTo.Errorf("nothing would run it" + remedy)
	case byFlag(d.PreStop):
		return d.PreStop.Errorf("this is for a deploy" + remedy)
	}
	return nil
}

// Deploys reports whether a deploy is among the faults for that upstream.
func (sc *Scenario) Deploys(upstream int) bool {
	return slices.ContainsFunc(sc.Faults, func(f Fault) bool { return f.Kind == Deploy && (f.Upstream < 0 || f.Upstream == upstream) })
}
