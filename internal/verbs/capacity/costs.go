package capacity

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
)

const (
	killTakes    = 3 * time.Second
	sessionsTake = 2 * time.Second
	// The OS counts CPU in ticks and a heap grows in steps, so a smaller difference is not a measurement.
	leastCPU   = 30 * time.Millisecond
	leastBytes = 1 << 20
)

func microsEach(cpu time.Duration, n int64) *float64 {
	if cpu < leastCPU || n <= 0 {
		return nil
	}
	return new(float64(cpu.Microseconds()) / float64(n))
}

func bytesEach(bytes, n int64) *float64 {
	if bytes < leastBytes || n <= 0 {
		return nil
	}
	return new(float64(bytes) / float64(n))
}

func (s *search) priceCalls(best trial) {
	s.answer.CPUMicrosPerCall, s.answer.RSSBytes = microsEach(best.UpstreamCPU, callsOf(best.Slice)), best.UpstreamRSS
	if s.answer.CPUMicrosPerCall != nil {
		s.answer.Cores = best.cores
	}
	if s.inAgents() {
		s.priceAgents()
		return
	}
	// The trials that swamped the server show what it takes to hold calls.
	var most load.Slice
	for _, t := range s.trials {
		most.PeakInFlight, most.UpstreamRSS = max(most.PeakInFlight, t.PeakInFlight), max(most.UpstreamRSS, t.UpstreamRSS)
	}
	if most.PeakInFlight >= 50 && s.idle.UpstreamRSS > 0 {
		s.answer.BytesPerCall = bytesEach(most.UpstreamRSS-s.idle.UpstreamRSS, most.PeakInFlight-1)
	}
}

// priceSessions compares calls that open a session with calls that do not.
func (s *search) priceSessions(ctx context.Context) error {
	u := s.sc.Upstreams[0]
	if u.Transport == scenario.Stdio {
		return s.priceProcesses(ctx)
	}
	authorised := u.TokenEnv != "" || u.TokenCmd != "" ||
		slices.ContainsFunc(u.Headers, func(line string) bool { return strings.HasPrefix(strings.ToLower(line), "authorization") })
	batch := int64(min(1000, s.answer.MaxRatePerS*sessionsTake.Seconds()/4))
	if authorised || batch < 50 || s.result.Workload.Protocol == mcpwire.Modern {
		return nil
	}
	// Users call in turn: the first batch warms the server up, the second opens sessions, and the third finds them open.
	sc := *s.sc
	sc.Users, sc.MaxEntries, sc.IdleTTL = 2*int(batch), 0, 0
	stage := loadgen.Stage{Concurrency: int(min(max(s.shown.PeakInFlight, 4), 32)), Calls: batch, Duration: sessionsTake}
	return s.withRig(ctx, &sc, scenario.Pooled, func(rig Rig) (err error) {
		var batches [3]load.Slice
		for i := range batches {
			if batches[i], err = rig.Slice(ctx, stage); err != nil || batches[i].OK < batch {
				return err
			}
		}
		s.answer.CPUMicrosPerSession = microsEach(batches[1].UpstreamCPU-batches[2].UpstreamCPU, batch)
		s.answer.BytesPerSession = bytesEach(batches[1].UpstreamRSS-batches[0].UpstreamRSS, batch)
		return nil
	})
}

// priceProcesses is for stdio, where a session is a process.
func (s *search) priceProcesses(ctx context.Context) error {
	if s.arm == scenario.Pooled {
		s.answer.BytesPerSession = bytesEach(s.idle.UpstreamRSS, 1)
	}
	return s.withRig(ctx, s.sc, scenario.PerCall, func(rig Rig) error {
		slice, err := rig.Slice(ctx, loadgen.Stage{Concurrency: 1, Duration: sessionsTake / 2})
		if call := s.answer.CPUMicrosPerCall; call != nil && s.arm == scenario.Pooled {
			slice.UpstreamCPU -= time.Duration(*call*float64(slice.OK)) * time.Microsecond
		}
		s.answer.CPUMicrosPerSession = microsEach(slice.UpstreamCPU, slice.OK)
		return err
	})
}

// kill runs the highest rate through one kill, and returns that arm.
func (s *search) kill(ctx context.Context) (results.Arm, error) {
	sc := *s.sc
	sc.Arms = []string{scenario.Chaos}
	if s.arm == scenario.PerCall {
		sc.Arms = []string{scenario.PerCallChaos}
	}
	fault := scenario.Fault{Kind: "kill", Upstream: 0}
	if len(sc.Faults) > 0 {
		fault = sc.Faults[0]
	}
	if fault.Kind != "kill" {
		s.answer.BackendFault = fault.Kind
	}
	fault.At, fault.Every, fault.Count = new(killTakes/4), 0, 1
	sc.Faults, sc.Asserts = []scenario.Fault{fault}, nil
	sc.Rate, sc.Duration = s.answer.MaxRatePerS, killTakes/2
	// The observer costs CPU too. Without a cap, the queue behind it would be what is measured.
	sc.Concurrency = cmp.Or(sc.Concurrency, int(max(2*s.shown.PeakInFlight, 256)))
	if s.inAgents() {
		sc.Rate, sc.Concurrency = 0, s.answer.MaxAgents
	} else if len(sc.Mix) == 0 && len(sc.Upstreams) == 1 && sc.Upstreams[0].BuiltIn() {
		// Left to itself, an observed arm would choose a slower call than the one that was measured.
		sc.Mix = []scenario.Operation{{Tool: "echo", Weight: 1}}
	}

	result, err := s.generators.Run(ctx, &sc, run.Options{Progress: s.progress})
	if result == nil || len(result.Arms) == 0 {
		return results.Arm{}, err
	}
	arm := result.Arms[0]
	if len(arm.Faults) > 0 && !arm.Faults[0].Missed {
		s.answer.RecoveryMS = arm.Faults[0].RecoveryMS
	}
	return arm, err
}
