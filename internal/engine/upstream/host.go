package upstream

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
)

// Endpoint says where a Host's server listens. It is zero for an upstream that the Host does not start.
type Endpoint struct {
	// URL has no user and no query, where tokens are put.
	URL string
	// Certificate is the built-in server's, in PEM form.
	Certificate []byte
}

// Step is one step of a process fault.
type Step string

const (
	killStep      Step = "kill"
	terminateStep Step = "terminate"
	startStep     Step = "start"
	pauseStep     Step = "pause"
	resumeStep    Step = "resume"
	upgradeStep   Step = "upgrade"
	commandStep   Step = "restart-cmd"
)

// hostPlaceholder, in a server's command or environment, is the address that it should listen on.
const hostPlaceholder = "{host}"

// Hosted reports whether one worker starts this server for all. A stdio server is each shard's own.
func Hosted(u scenario.Upstream) bool { return u.Owned() && u.Transport != scenario.Stdio }

// Host keeps a fleet's HTTP servers running, and carries out the process faults.
type Host struct {
	Endpoints []Endpoint
	set       *Set
	// processes holds each hosted server's, and resumes what undoes its pause.
	processes []chaos.Process
	resumes   []func() error
}

// NewHost starts the servers on address, or on loopback if that is "".
func NewHost(ctx context.Context, sc *scenario.Scenario, address string) (h *Host, err error) {
	n := len(sc.Upstreams)
	h = &Host{Endpoints: make([]Endpoint, n), processes: make([]chaos.Process, n), resumes: make([]func() error, n)}
	h.set, err = newSet(sc, Options{}, func(s *Server) (err error) {
		if u, ours := s.Upstream.(*started); ours {
			if h.Endpoints[s.Index], err = u.host(ctx, address); err == nil {
				h.processes[s.Index] = u.Process(ctx, nil)
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return h, nil
}

func (u *started) host(ctx context.Context, address string) (e Endpoint, err error) {
	s := u.server
	if s.builtIn != nil {
		if s.Spec.TLS && address != "" {
			return e, scenario.Usagef("the built-in server's certificate is for loopback alone; remove --tls and --http2, or the worker's --advertise")
		}
		// A key would have to travel to the shards. Each makes up its own tokens, and its tap enforces them.
		if err := s.describeBuiltIn(cmp.Or(address, loopback), ""); err != nil {
			return e, err
		}
		if s.Spec.TLS {
			if e.Certificate, err = os.ReadFile(s.Spec.CACert); err != nil {
				return e, err
			}
		}
	}
	Fill(&s.Spec, strings.NewReplacer(hostPlaceholder, cmp.Or(address, loopback)).Replace)
	if err := s.contain(); err != nil {
		return e, err
	}
	if err := u.listen(ctx, address); err != nil {
		return e, err
	}
	e.URL = (&url.URL{Scheme: s.Address.Scheme, Host: s.Address.Host, Path: s.Address.Path}).String()
	return e, nil
}

// Act carries out one step. Those on one upstream must not overlap.
func (h *Host) Act(ctx context.Context, upstream int, step Step) (proof string, err error) {
	switch p := h.processes[upstream]; step {
	case killStep:
		proof, err = p.Kill(ctx)
	case terminateStep:
		proof, err = p.Terminate(ctx)
	case startStep:
		err = p.Start(ctx)
	case pauseStep:
		proof, h.resumes[upstream], err = p.Pause()
	case resumeStep:
		if resume := h.resumes[upstream]; resume != nil {
			err = resume()
		}
	case upgradeStep:
		proof = p.Upgrade()
	case commandStep:
		running, cancel := context.WithTimeout(ctx, commandWithin)
		defer cancel()
		spec := h.set.Servers[upstream].Spec
		_, err = h.set.Shell(running, spec.RestartCmd, spec.Dir)
	default:
		err = fmt.Errorf("this worker cannot %s a server", step)
	}
	return proof, h.set.Scrubbed(err)
}

// Renew replaces each server with a new process, which no load has touched.
func (h *Host) Renew(ctx context.Context) error {
	for _, s := range h.set.Servers {
		for _, r := range s.Replicas() {
			r.stop()
			if err := r.restart(ctx); err != nil {
				return h.set.Scrubbed(err)
			}
		}
	}
	return nil
}

// Close ends the servers.
func (h *Host) Close() error { return h.set.Close() }
