package upstream

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"

	"github.com/mcpquake/mcpquake/internal/base/secret"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/targets"
	"github.com/mcpquake/mcpquake/targets/backend"
)

// Backends is what a run knows of its servers' backends.
type Backends struct {
	mu sync.Mutex
	// memory is nil until a server is stood behind.
	memory *backend.Memory
}

type backendsKey struct{}

// WithBackends returns the context of one run. Every server that is opened under it shares the
// replies that were seen and the cap on real calls, so no further copy of a server can spend more.
func WithBackends(ctx context.Context) (context.Context, *Backends) {
	if shared, is := ctx.Value(backendsKey{}).(*Backends); is {
		return ctx, shared
	}
	shared := new(Backends)
	return context.WithValue(ctx, backendsKey{}, shared), shared
}

func (b *Backends) start(s *Server) (_ *backend.Proxy, err error) {
	sc := s.set.Scenario
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.memory == nil {
		asked := !sc.ServerAudit || sc.LoadAsked || len(sc.Mix) > 0 || len(sc.Journeys) > 0
		b.memory, err = backend.NewMemory(backend.Options{Replay: sc.Backends == scenario.BackendsReplay, Uncapped: asked, Secret: secret.Named})
		if err != nil {
			return nil, err
		}
	}
	return b.memory.Start(append(os.Environ(), s.Spec.Env...), s.Spec.Dir, s.set.Secrets.Add)
}

// List is what the servers did with each backend.
func (b *Backends) List() (list []results.Backend) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, use := range b.memory.Uses() {
		list = append(list, results.Backend{Host: use.Host, Tools: append([]string{}, use.Tools...), Forwarded: use.Forwarded, Replayed: use.Replayed,
			Refused: use.Refused, Connections: use.Connections, Relayed: use.Opaque, Aside: use.Aside})
	}
	return list
}

// standBehind leads the server's own traffic through a proxy, if the scenario says so, and fills in each {backend:URL}.
func (s *Server) standBehind(ctx context.Context) (err error) {
	sc, lead := s.set.Scenario, scenario.Unproxied
	if len(s.Spec.Command) > 0 && sc.Backends != "" {
		_, shared := WithBackends(ctx)
		if s.Behind, err = shared.start(s); err != nil {
			return err
		}
		// Podman would hand these to a container, in which our address leads nowhere.
		if !targets.RunsContainer(s.Spec.Command) {
			s.Spec.Env = slices.Concat(s.Spec.Env, s.Behind.Env())
		}
		lead = s.Behind.Relay
	}
	Fill(&s.Spec, func(word string) string {
		filled, failed := scenario.FillBackends(word, lead)
		err = cmp.Or(err, failed)
		return filled
	})
	return err
}
