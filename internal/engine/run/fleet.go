package run

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Fleet makes a run one of several shards that share their HTTP upstreams.
type Fleet struct {
	// Endpoints are those of the fleet's Host.
	Endpoints []Endpoint
	// Host is set for the one shard that runs beside it, and so can sample its processes.
	Host *Host
	// Muster is called before a process fault on a shared upstream, while calls still flow.
	Muster func(ctx context.Context, upstream int, fault string)
	// Act returns once the Host has done the deed, once for all shards.
	Act func(ctx context.Context, upstream int, deed Deed) (proof string, err error)
	// Status hears what a progress bar would show.
	Status func(arm string, total time.Duration, status progress.Status)
}

// Endpoint says where a Host's server listens. It is zero for an upstream that the Host does not start.
type Endpoint struct {
	// URL has no user and no query, where tokens are put.
	URL string
	// Certificate is the built-in server's, in PEM form.
	Certificate []byte
}

// Deed is one step of a process fault.
type Deed string

const (
	killDeed      Deed = "kill"
	terminateDeed Deed = "terminate"
	startDeed     Deed = "start"
	pauseDeed     Deed = "pause"
	resumeDeed    Deed = "resume"
	upgradeDeed   Deed = "upgrade"
	commandDeed   Deed = "restart-cmd"
)

const (
	// hostPlaceholder, in a server's command or environment, is the address that it should listen on.
	hostPlaceholder = "{host}"
	loopback        = "127.0.0.1"
)

// Hosted reports whether one worker starts this server for all. A stdio server is each shard's own.
func Hosted(u scenario.Upstream) bool { return u.Owned() && u.Transport != scenario.Stdio }

// Host keeps a fleet's HTTP servers running, and carries out the process faults.
type Host struct {
	Endpoints []Endpoint
	site      *site
	processes []*ownProcess
	// resumes holds, for each upstream, what undoes its pause.
	resumes []func() error
}

// NewHost starts the servers on address, or on loopback if that is "".
func NewHost(ctx context.Context, sc *scenario.Scenario, address string) (*Host, error) {
	empty := *sc
	empty.Upstreams = nil
	s, err := openSite(ctx, &empty)
	if err != nil {
		return nil, err
	}
	s.secrets.Add(secretsOf(sc)...)
	h := &Host{site: s, Endpoints: make([]Endpoint, len(sc.Upstreams)), resumes: make([]func() error, len(sc.Upstreams))}
	for i, described := range sc.Upstreams {
		u := &upstream{site: s, index: i, Upstream: described}
		s.upstreams, h.processes = append(s.upstreams, u), append(h.processes, &ownProcess{upstream: u})
		if !Hosted(described) {
			continue
		}
		if h.Endpoints[i], err = u.host(ctx, address); err != nil {
			return nil, s.scrubbed(errors.Join(err, s.close()))
		}
	}
	return h, nil
}

func (u *upstream) host(ctx context.Context, address string) (e Endpoint, err error) {
	if u.builtIn = u.BuiltIn(); u.builtIn {
		if u.TLS && address != "" {
			return e, usage("the built-in server's certificate is for loopback alone; remove --tls and --http2, or the worker's --advertise")
		}
		if _, err := u.describeBuiltIn(); err != nil {
			return e, err
		}
		// A key would have to travel to the shards. Each makes up its own tokens, and its tap enforces them.
		u.Env = append(u.Env, "MCPQUAKE_TOKEN_SECRET=")
		fill(&u.Upstream, strings.NewReplacer(loopback+":"+portPlaceholder, net.JoinHostPort(cmp.Or(address, loopback), portPlaceholder)))
		if u.TLS {
			if e.Certificate, err = os.ReadFile(u.CACert); err != nil {
				return e, err
			}
		}
	}
	fill(&u.Upstream, strings.NewReplacer(hostPlaceholder, cmp.Or(address, loopback)))
	if u.address, err = fillPort(&u.Upstream); err != nil {
		return e, err
	}
	if address != "" {
		_, port, _ := net.SplitHostPort(hostPort(u.address))
		u.address.Host = net.JoinHostPort(address, port)
	}
	if err := requireFree(ctx, u.address); err != nil {
		return e, err
	}
	e.URL = (&url.URL{Scheme: u.address.Scheme, Host: u.address.Host, Path: u.address.Path}).String()
	return e, u.start(ctx)
}

// Act carries out one deed. Those on one upstream must not overlap.
func (h *Host) Act(ctx context.Context, upstream int, deed Deed) (proof string, err error) {
	switch p := h.processes[upstream]; deed {
	case killDeed:
		proof, err = p.Kill(ctx)
	case terminateDeed:
		proof, err = p.Terminate(ctx)
	case startDeed:
		err = p.Start(ctx)
	case pauseDeed:
		proof, h.resumes[upstream], err = p.Pause()
	case resumeDeed:
		if resume := h.resumes[upstream]; resume != nil {
			err = resume()
		}
	case upgradeDeed:
		proof = p.Upgrade()
	case commandDeed:
		running, cancel := context.WithTimeout(ctx, restartWithin)
		defer cancel()
		_, err = runShell(running, p.RestartCmd, p.Dir, nil)
	default:
		err = fmt.Errorf("this worker cannot %s a server", deed)
	}
	return proof, h.site.scrubbed(err)
}

// Renew replaces each server with a new process, which no load has touched.
func (h *Host) Renew(ctx context.Context) error {
	for i, p := range h.processes {
		if h.Endpoints[i].URL == "" {
			continue
		}
		p.stop()
		if err := p.Start(ctx); err != nil {
			return h.site.scrubbed(err)
		}
	}
	return nil
}

// Close ends the servers.
func (h *Host) Close() error { return h.site.close() }

// Open is the package's Open, for a shard.
func (f *Fleet) Open(ctx context.Context, sc *scenario.Scenario, arm string) (*Rig, error) {
	s, err := f.openSite(ctx, sc)
	if err != nil {
		return nil, err
	}
	r, err := s.measuredRig(ctx, arm, nil)
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	r.ownsSite = true
	return r, nil
}

// openSite takes the Host's servers in place of starting its own. A nil Fleet is a run on its own.
func (f *Fleet) openSite(ctx context.Context, sc *scenario.Scenario) (*site, error) {
	if f == nil {
		return openSite(ctx, sc)
	}
	empty := *sc
	empty.Upstreams = nil
	s, err := openSite(ctx, &empty)
	if err != nil {
		return nil, err
	}
	s.sc, s.fixedSecrets = sc, secretsOf(sc)
	s.secrets.Add(s.fixedSecrets...)
	for i, described := range sc.Upstreams {
		u := &upstream{site: s, index: i, Upstream: described}
		s.upstreams = append(s.upstreams, u)
		if Hosted(described) {
			err = u.borrow(ctx, f)
		} else {
			err = u.open(ctx)
		}
		if err != nil {
			return nil, s.scrubbed(errors.Join(err, s.close()))
		}
	}
	return s, nil
}

func (u *upstream) borrow(ctx context.Context, f *Fleet) (err error) {
	endpoint, signingKey := f.Endpoints[u.index], ""
	if u.builtIn = u.BuiltIn(); u.builtIn {
		signingKey = rand.Text()
	}
	if u.credentials, err = newCredentials(ctx, u, signingKey); err != nil {
		return err
	}
	if endpoint.Certificate != nil {
		u.CACert = filepath.Join(u.site.keeper.Dir(), u.owner()+".pem")
		if err := os.WriteFile(u.CACert, endpoint.Certificate, 0o600); err != nil {
			return err
		}
	}
	if f.Host != nil {
		u.lender = f.Host.site.upstreams[u.index]
		_, u.starts = u.lender.running()
	}
	if u.address, err = url.Parse(endpoint.URL); err != nil {
		return err
	}
	if given, err := url.Parse(strings.ReplaceAll(u.URL, portPlaceholder, u.address.Port())); err == nil {
		u.address.User, u.address.RawQuery = given.User, given.RawQuery
	}
	u.URL = u.address.String()
	return u.reach(ctx)
}

// lentProcesses counts the Host's processes that this site has met. The judge is
// not told of them: they outlive the arm, so nobody looks at what they leave.
func (s *site) lentProcesses() (n int64) {
	for _, u := range s.upstreams {
		if u.lender != nil {
			_, starts := u.lender.running()
			n += int64(starts - u.starts + 1)
		}
	}
	return n
}

// share turns the arena's process faults on HTTP upstreams into the whole fleet's.
func (t *trial) share(ctx context.Context, arena *chaos.Arena) {
	f := t.Fleet
	if f == nil {
		return
	}
	for i, u := range t.site.upstreams {
		shared, target := sharedProcess{ctx, f, i}, &arena.Targets[i]
		if Hosted(t.sc.Upstreams[i]) {
			target.Process = shared
		} else if !u.stdio() {
			target.Process = sharedCommand{&restartCommand{upstream: u, wire: t.taps[i]}, shared}
		}
	}
	record := arena.Record
	arena.Record = func(e journal.Event) {
		signals := func(k chaos.Kind) bool { return k.Name == e.Fault && k.Family == "process" }
		if e.Kind == journal.FaultBegan && !t.site.upstreams[e.Upstream].stdio() && slices.ContainsFunc(chaos.Kinds(), signals) {
			f.Muster(ctx, e.Upstream, e.Fault)
		}
		record(e)
	}
}

// sharedProcess is a Host's server, as a shard sees it.
type sharedProcess struct {
	// trial is for the methods that are given no context.
	trial    context.Context
	fleet    *Fleet
	upstream int
}

func (p sharedProcess) Kill(ctx context.Context) (string, error) {
	return p.fleet.Act(ctx, p.upstream, killDeed)
}

func (p sharedProcess) Terminate(ctx context.Context) (string, error) {
	return p.fleet.Act(ctx, p.upstream, terminateDeed)
}

func (p sharedProcess) Start(ctx context.Context) error {
	_, err := p.fleet.Act(ctx, p.upstream, startDeed)
	return err
}

func (p sharedProcess) Pause() (string, func() error, error) {
	proof, err := p.fleet.Act(p.trial, p.upstream, pauseDeed)
	return proof, func() error {
		_, err := p.fleet.Act(p.trial, p.upstream, resumeDeed)
		return err
	}, err
}

// Upgrade cannot report an error, but the restart that follows it does.
func (p sharedProcess) Upgrade() string {
	tool, _ := p.fleet.Act(p.trial, p.upstream, upgradeDeed)
	return tool
}

// sharedCommand has the Host run --restart-cmd. Each shard's own wire is still the witness.
type sharedCommand struct {
	*restartCommand
	shared sharedProcess
}

func (c sharedCommand) Terminate(ctx context.Context) (string, error) {
	before := c.wire.Dropped()
	if _, err := c.shared.fleet.Act(ctx, c.index, commandDeed); err != nil {
		return "", fmt.Errorf("--restart-cmd: %w", err)
	}
	eventually(ctx, func() bool { return c.wire.Dropped() > before })
	if c.wire.Dropped() == before {
		return "", nil
	}
	return "the restart command ran, and the server dropped its connections or sessions", nil
}

// Abreast adds up slices that ran at the same time on several machines. limit
// is what Limit said on the first of them that met one.
func Abreast(parts []Slice, limit string) Slice {
	sum := Slice{limit: &limit}
	var elapsed, wall time.Duration
	var inFlight, upstreamRSS int64
	for _, part := range parts {
		part.Timeline = nil
		sum.Add(part)
		elapsed, wall = max(elapsed, part.Elapsed), max(wall, part.Wall)
		inFlight, upstreamRSS = inFlight+part.PeakInFlight, upstreamRSS+part.UpstreamRSS
	}
	sum.Elapsed, sum.Wall, sum.PeakInFlight, sum.UpstreamRSS = elapsed, wall, inFlight, upstreamRSS
	return sum
}
