package scenario

import (
	"cmp"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
)

func (b *builder) gate() error {
	d := b.document
	if err := b.baseRef(); err != nil {
		return err
	}
	switch {
	case d.Base.Given() != d.Head.Given():
		return refuse("a gate compares two commands; give both --base and --head, or --base-ref", d.Base, d.Head)
	case d.BaseDriver.Given() != d.HeadDriver.Given():
		return refuse("a gate compares two builds; give both --base-driver and --head-driver", d.BaseDriver, d.HeadDriver)
	case !d.Base.Given() && !d.BaseDriver.Given() && !d.BaseRef.Given():
		return errors.New("gate needs two sides; give --base CMD and --head CMD, --base-ref REF, or --base-driver and --head-driver")
	}
	base, head := d.server, d.server
	if d.Base.Given() {
		// A file's server is the one that run and soak use; the two sides stand in for it.
		drop(&base.Command)
		drop(&base.Config)
		drop(&base.Entry)
		if err := refuse("--base and --head already give the servers; remove this", base.Command, base.Config); err != nil {
			return err
		}
		head = base
		if err := cmp.Or(base.become(d.Base), head.become(d.Head)); err != nil {
			return err
		}
	}
	b.Upstreams = make([]Upstream, 1)
	var errs [4]error
	b.Upstreams[0], errs[0] = b.upstream(base, b.name)
	b.Gate.Head, errs[1] = b.upstream(head, b.name)
	b.Gate.BaseDriver, errs[2] = b.findProgram(d.BaseDriver)
	b.Gate.HeadDriver, errs[3] = b.findProgram(d.HeadDriver)
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	switch commands := len(b.Upstreams[0].Command) > 0 && len(b.Gate.Head.Command) > 0; {
	case !commands && d.BaseRef.Given():
		return d.BaseRef.Errorf("this runs your server's command in a copy of that commit; give the command with --head, or after --")
	case !commands || d.BaseDriver.Given():
		return refuse("this is for two builds of a server that mcpquake starts, under one client; give only their commands, or remove this", on(d.Profile))
	}
	return nil
}

// baseRef settles whether base is a commit. Both sides then have head's command, or the scenario's.
func (b *builder) baseRef() error {
	d := b.document
	if byFlag(d.Base) {
		drop(&d.BaseRef)
		drop(&d.BuildCmd)
	} else if byFlag(d.BaseRef) {
		drop(&d.Base)
	}
	b.Gate.BaseRef, b.Gate.BuildCmd = string(d.BaseRef.Value), string(d.BuildCmd.Value)
	switch {
	case !d.BaseRef.Given():
		return refuse("this builds the two sides of --base-ref; add that, or remove this", d.BuildCmd)
	case d.Base.Given():
		return d.Base.Errorf("--base-ref already gives the old server; use one or the other")
	case byFlag(d.Command):
		drop(&d.Head)
	}
	d.Base = d.Head
	return nil
}

func isURL(side string) bool {
	return strings.HasPrefix(side, "http://") || strings.HasPrefix(side, "https://")
}

// become makes the server one side of a gate: a command, or the URL of one that is running.
func (s *server) become(side at[command]) error {
	if !isURL(side.Value.words[0]) {
		s.Command = side
		return nil
	}
	drop(&s.URL)
	if s.URL.Given() {
		return s.URL.Errorf("--base or --head is a URL already; give both as URLs, or both as commands")
	}
	drop(&s.Env)
	drop(&s.Dir)
	return side.Node.Decode(&s.URL)
}

type failOn string

func (failOn) choices() []string               { return []string{"doubt", "regression"} }
func (v *failOn) UnmarshalText(s []byte) error { return readKeyword(v, "outcome", s) }

// agentsInJobs settles what journeys mean to gate and capacity.
func (b *builder) agentsInJobs() error {
	d := b.document
	switch agents := len(b.Journeys) > 0; {
	case b.verb == gate && b.Journeys.Pauses() > 0 && b.Rate == 0 && d.Concurrency.Given() && !byFlag(d.Concurrency):
		b.note(d.Concurrency, "not used, because a gate leaves out the agents' pauses; --concurrency sets how many it runs without them")
		b.Concurrency = 0
	case b.verb == capacity && !agents:
		return refuse("only journeys have agents; add journeys to the scenario, or use --plan-rate", d.PlanAgents)
	case b.verb == capacity && b.Poisson:
		b.note(d.Arrivals, "not used, because a search with journeys keeps a number of agents at once")
		b.Poisson = false
	}
	if b.verb == capacity && d.PlanAgents.Given() {
		if byFlag(d.PlanRate) == byFlag(d.PlanAgents) && d.PlanRate.Given() {
			return d.PlanAgents.Errorf("a plan is for agents or for a rate; remove this or plan-rate")
		} else if byFlag(d.PlanRate) {
			b.Capacity.PlanAgents = 0
		}
	}
	return nil
}

// findProgram returns the absolute path of a build of mcpquake, or "" if none was named.
func (b *builder) findProgram(name at[program]) (string, error) {
	if !name.Given() || b.remote {
		return string(name.Value), nil
	}
	found, err := exec.LookPath(string(name.Value))
	if err != nil {
		return "", name.Errorf("cannot run %s; give the path of a build of mcpquake, such as ./mcpquake", name.Value)
	}
	return filepath.Abs(found)
}
