package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/pool/internal/child"
	"github.com/mcpquake/mcpquake/pool/internal/rpc"
	"github.com/mcpquake/mcpquake/pool/internal/stack"
	"github.com/mcpquake/mcpquake/pool/internal/wire"
)

const (
	// probeTimeout is the silence after which a probe for a revision or a transport has failed.
	probeTimeout = 5 * time.Second
	// handshakeGrace is how long an HTTP handshake may outlast its entry. Cutting
	// it short could leave a session whose id we never learn.
	handshakeGrace = 5 * time.Second
	// streamGrace bounds the wait for a GET stream, whose header some servers
	// hold back until its first event.
	streamGrace = 2 * time.Second
)

// The ways in which a server can want a session opened.
const (
	eraUnknown int32 = iota
	eraModern
	eraLegacy
	eraSSE
)

// handshake is one attempt to open a session.
type handshake struct {
	*entry
	s       *session
	process *child.Process
	known   int32 // the era that the last handshake found
}

// open makes the entry's next session. A failure leaves nothing half open.
func (e *entry) open() (*session, error) {
	stack.Grow()
	p := e.pool
	p.handshakes.Add(1)
	began := time.Now()
	ctx, cancel := context.WithTimeout(p.cleanup, p.opts.HandshakeTimeout)
	defer cancel()
	defer context.AfterFunc(e.life, func() {
		if e.upstream.endpoint == nil {
			cancel()
		} else {
			time.AfterFunc(handshakeGrace, cancel)
		}
	})()

	h := &handshake{entry: e, known: e.upstream.cache.era.Load()}
	err := h.negotiate(ctx)
	if err == nil {
		err = h.restore(ctx)
	}
	if err != nil {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = h.timedOut(err)
		}
		h.discard()
		if e.life.Err() == nil {
			e.emit(EventHandshakeFailed, err.Error(), time.Since(began))
		}
		return nil, fmt.Errorf("%w: %w", ErrHandshake, err)
	}
	if e.opened {
		p.recoveries.Add(1)
	}
	e.opened = true
	e.emit(EventSessionOpened, h.s.protocol, time.Since(began))
	h.s.openedAt.Store(new(time.Now()))
	if lost := context.Cause(h.s.life); lost != nil {
		h.s.ended(lost)
	}
	return h.s, nil
}

// timedOut names who took too long. It does not wrap err, which would pass for the deadline of a caller.
func (h *handshake) timedOut(err error) error {
	limit := h.pool.opts.HandshakeTimeout
	if f, ok := errors.AsType[*wire.Failure](err); ok && f.NoToken() {
		return fmt.Errorf("the token source failed: it gave no token within %s", limit)
	}
	if err = fmt.Errorf("the server did not answer within %s", limit); h.process != nil {
		return h.process.Explain(err)
	}
	return err
}

// eras lists the ways to try, the likeliest first.
func (h *handshake) eras() []int32 {
	up := h.upstream
	var eras []int32
	switch {
	case up.SSE:
		return []int32{eraSSE}
	case up.Protocol == modernRevision:
		return []int32{eraModern}
	case up.Protocol == "":
		eras = []int32{eraModern, eraLegacy}
	default:
		eras = []int32{eraLegacy}
	}
	if up.endpoint != nil {
		eras = append(eras, eraSSE)
	}
	if i := slices.Index(eras, h.known); i > 0 {
		eras = slices.Insert(slices.Delete(eras, i, i+1), 0, h.known)
	} else if up.endpoint == nil && up.Protocol == "" {
		eras = append(eras, eraModern) // it may have been slow to start, rather than deaf to the probe
	}
	return eras
}

func (h *handshake) negotiate(ctx context.Context) error {
	var refusal error
	eras := h.eras()
	for i, era := range eras {
		last := i == len(eras)-1
		err := h.connect(ctx, era, len(eras) > 1)
		switch {
		case err != nil && era == eraSSE && refusal != nil:
			return refusal // the fallback's own failure would only mislead
		case err != nil && era == eraSSE && !last && refusesEra(err):
			refusal = err
			continue
		case err != nil:
			return err
		case era == eraModern:
			err = h.discover(ctx, !last)
		default:
			err = h.initialize(ctx)
		}
		if err == nil {
			h.upstream.cache.era.Store(era)
			return nil
		}
		other, ok := errors.AsType[otherEra](err)
		if !ok {
			return err
		}
		if refusal == nil || era == eraLegacy {
			refusal = other.error
		}
	}
	return refusal
}

// otherEra is a refusal after which another way may succeed.
type otherEra struct{ error }

// refusesEra reports whether err is the answer of a working server to an opening that it does not know.
func refusesEra(err error) bool {
	f, ok := errors.AsType[*wire.Failure](err)
	if !ok {
		return true // a JSON-RPC error
	}
	switch f.Status {
	case 0, http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return false
	}
	return f.Status < http.StatusInternalServerError
}

// connect gives h a session with a wire. A living child serves for the next era too.
func (h *handshake) connect(ctx context.Context, era int32, probing bool) error {
	up, p := h.upstream, h.pool
	if up.endpoint == nil && h.s != nil && h.s.life.Err() == nil {
		return nil
	}
	h.discard()
	if up.endpoint == nil && h.previous != nil {
		select { // never two children for one entry
		case <-h.previous:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	s := h.newSession()
	defer close(s.wired)
	h.s, h.previous = s, s.wireDone
	cfg := wire.Config{Sink: s, MaxMessage: p.opts.MaxMessageBytes, Abort: p.abort, Cleanup: p.cleanup, ShuttingDown: &p.closed, NoStream: p.opts.Stream == StreamNever}
	if h.profile != nil {
		cfg.Header = &h.profile.header
	}
	switch {
	case era == eraSSE:
		if probing && h.known != eraSSE {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, h.probeTimeout())
			defer cancel()
		}
		w, err := wire.DialSSE(ctx, up.endpoint, h.credential, cfg)
		if err != nil {
			return err
		}
		s.wire = w
	case up.endpoint != nil:
		s.wire = wire.NewStreamable(up.endpoint, h.credential, cfg)
	default:
		conn, err := h.dialStream(ctx)
		if err != nil {
			return &wire.Failure{Err: err}
		}
		s.wire = wire.NewStream(conn, cfg)
	}
	return nil
}

func (h *handshake) dialStream(ctx context.Context) (_ io.ReadWriteCloser, err error) {
	up := h.upstream
	if up.Connect != nil {
		return up.Connect(ctx)
	}
	env := up.Env
	if h.profile != nil {
		env = slices.Concat(env, h.profile.env)
	}
	cfg := child.Config{Command: up.Command, Env: env, Dir: up.Dir, Stderr: up.Stderr}
	if up.OnExit != nil {
		cfg.OnExit = func(pid int, status, stderr string, asked bool) {
			up.OnExit(Exit{pid, status, h.redact(stderr), asked})
		}
	}
	h.process, err = child.Start(h.pool.grace, cfg)
	return h.process, err
}

func (h *handshake) discard() {
	if h.s != nil {
		h.s.release()
		h.s = nil
	}
}

func (h *handshake) probeTimeout() time.Duration {
	return min(probeTimeout, h.pool.opts.HandshakeTimeout/2)
}

func (h *handshake) discover(ctx context.Context, probing bool) error {
	s := h.s
	// An older stdio server may ignore a request that it does not know, or die of it.
	fragile := probing && h.upstream.endpoint == nil && h.known != eraModern
	probe := ctx
	if fragile {
		var cancel context.CancelFunc
		probe, cancel = context.WithTimeout(ctx, h.probeTimeout())
		defer cancel()
	}
	s.setMeta("")
	s.wire.Speak(modernRevision)
	// If the cache is wrong a call is refused, and the next handshake asks.
	if h.upstream.Cache != nil && h.known == eraModern && !h.opened {
		s.modern, s.protocol = true, modernRevision
		return nil
	}
	result, err := s.call(probe, wire.Call{Method: "server/discover", Opening: true}, nil)
	// A refusal that lists this very revision, as from replicas of two builds, asks for another try.
	if reply := replyOf(err); reply != nil && reply.Code == rpc.CodeUnsupportedVersion && listsModern(gjson.GetBytes(reply.Data, "supported")) {
		result, err = s.call(probe, wire.Call{Method: "server/discover", Opening: true}, nil)
	}
	if err != nil {
		code := codeOf(err)
		err = fmt.Errorf("server/discover: %w", err)
		if code != rpc.CodeHeaderMismatch && code != rpc.CodeMissingCapability &&
			(refusesEra(err) || statusOf(err) == http.StatusInternalServerError || fragile && ctx.Err() == nil) {
			if fragile && replyOf(err) == nil {
				h.emit(EventProbeIgnored, err.Error(), 0)
			}
			return otherEra{err}
		}
		return err
	}
	versions := gjson.GetBytes(result, "supportedVersions")
	if !listsModern(versions) {
		return otherEra{fmt.Errorf("the server does not list %s among its revisions, %.100q", modernRevision, versions.Raw)}
	}
	s.modern, s.protocol, s.greeting = true, modernRevision, result
	return nil
}

func listsModern(versions gjson.Result) bool {
	return slices.ContainsFunc(versions.Array(), func(v gjson.Result) bool { return v.Str == modernRevision })
}

func (h *handshake) initialize(ctx context.Context) error {
	s, opts := h.s, &h.pool.opts
	s.meta.Store(nil)
	result, err := s.call(ctx, wire.Call{Method: "initialize", Opening: true, Params: encode(object{
		"protocolVersion": cmp.Or(h.upstream.Protocol, latestLegacy),
		"capabilities":    opts.Handlers.capabilities(),
		"clientInfo":      opts.Client,
	})}, nil)
	if err != nil {
		// An internal error is a bad moment, not another era.
		if err = fmt.Errorf("initialize: %w", err); refusesEra(err) && codeOf(err) != rpc.CodeInternal {
			return otherEra{err}
		}
		return err
	}
	version := gjson.GetBytes(result, "protocolVersion").String()
	if !slices.Contains(legacyRevisions, version) {
		return fmt.Errorf("initialize: the server offers revision %.40q, which this client does not speak", version)
	}
	s.protocol, s.greeting = version, result
	s.wire.Speak(version)
	if err := s.wire.Send(ctx, rpc.AppendRequest(nil, 0, "notifications/initialized", nil, nil)); err != nil {
		return fmt.Errorf("notifications/initialized: %w", cmp.Or(context.Cause(s.life), err))
	}
	return nil
}

// restore gives a new session the state of the last, before any call uses it.
// Subscriptions restore themselves.
func (h *handshake) restore(ctx context.Context) error {
	s, p := h.s, h.pool
	if !s.modern && p.opts.Stream == StreamAlways {
		s.hearing(ctx)
	} else if !s.modern && p.opts.Handlers.any() {
		_ = s.listen(ctx) // calls work without the stream, and the wire keeps trying
	}
	p.mu.RLock()
	level := p.levels[h.key]
	p.mu.RUnlock()
	if level == "" {
		return nil
	}
	// A server that refuses the level is still of use.
	if err := s.setLevel(ctx, level); err != nil && codeOf(err) == 0 {
		return fmt.Errorf("logging/setLevel: %w", err)
	}
	return nil
}

// listen opens the stream for messages that the server sends unasked.
func (s *session) listen(ctx context.Context) error {
	brief, cancel := context.WithTimeout(ctx, streamGrace)
	defer cancel()
	if err := s.wire.Listen(brief); brief.Err() == nil || ctx.Err() != nil {
		return err
	}
	return nil
}
