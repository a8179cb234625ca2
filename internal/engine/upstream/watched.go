package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/metrics"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/targets"
)

// Watcher reads a server's resources from where the user says that they are.
type Watcher struct {
	// Flag is --metrics-url or --pid.
	Flag string
	read func(context.Context) (metrics.Reading, error)

	mu       sync.Mutex
	last     metrics.Reading
	lifetime int
}

// Read also numbers the server's processes, from 1.
func (w *Watcher) Read(ctx context.Context) (r metrics.Reading, lifetime int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if r, err = w.read(ctx); err != nil {
		return r, w.lifetime, err
	}
	if w.lifetime == 0 || r.Restarted(w.last) {
		w.lifetime++
	}
	w.last = r
	return r, w.lifetime, nil
}

// watch reads once, since it is better to say so now than after a night of not looking.
func (s *Server) watch(ctx context.Context) (err error) {
	switch {
	case s.Spec.PID != 0:
		s.Watcher = &Watcher{Flag: "--pid", read: func(context.Context) (r metrics.Reading, err error) {
			if !targets.Alive(s.Spec.PID) {
				return r, fmt.Errorf("no process has the id %d", s.Spec.PID)
			}
			// Under a supervisor, the server is the largest process of the tree.
			r.Started = float64(targets.LargestStarted(s.Spec.PID).UnixMilli()) / 1000
			r.Usage, err = targets.Measure(s.Spec.PID)
			return r, err
		}}
	case s.Spec.MetricsURL != "":
		transport := &http.Transport{Proxy: http.ProxyFromEnvironment}
		if transport.TLSClientConfig, err = mcpwire.Trust(s.Spec.CACert); err != nil {
			return err
		}
		address := strings.ReplaceAll(s.Spec.MetricsURL, PortPlaceholder, s.Address.Port())
		s.Watcher = &Watcher{Flag: "--metrics-url", read: func(ctx context.Context) (metrics.Reading, error) {
			return metrics.Read(ctx, transport, address)
		}}
	default:
		return nil
	}
	Eventually(ctx, func() bool { _, _, err = s.Watcher.Read(ctx); return err == nil })
	if err != nil && !errors.Is(err, context.Canceled) {
		return scenario.Usagef("cannot read %s: %s", s.Watcher.Flag, err)
	}
	return err
}
