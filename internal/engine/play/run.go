package play

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// Run is one history under way. One goroutine plays its steps, and then calls End.
type Run struct {
	*Player
	// History has the steps so far, and Number is its own in the journal.
	History
	Number int
	// Broke is true, after End, if the server had exited unasked or stopped answering.
	Broke bool
	// Timeout is what a request gets.
	Timeout time.Duration

	// stop ends ctx, and with it the helpers.
	ctx, parent context.Context
	stop        context.CancelFunc
	helpers     sync.WaitGroup
	sessions    map[string]*session
	named       map[string]*move
	moves       []*move
	ids         IDs
	// listener is the process that is meant to be serving HTTP, if it is ours.
	listener *targets.Process
	// asked has the processes whose end is no news.
	asked []*targets.Process
	// shaken is true once a fault has struck behind the server, which later histories must not suffer from.
	shaken bool
	// obstacle is the first reason for which a step was left out.
	obstacle error
	// tool is the one that a measurement last mentioned.
	tool string
	// halted is true once a request has timed out, as each further one might.
	halted atomic.Bool
	// callers has the move of each call, by its number.
	callers sync.Map
	// overwhelmed is true if a raised call timed out. The server may be at it for good, through no fault of its own.
	overwhelmed atomic.Bool
	// refused is true if a measurement's request was. The judge cannot know that the server then had cause to complain.
	refused atomic.Bool
	// overheard counts the events about what came unasked.
	overheard atomic.Int64

	// muted is true while steps are played that are not recorded.
	muted bool

	rehearsal bool
	origin    time.Time
	mu        sync.Mutex // guards events
	events    []journal.Event
}

// session is a client with what a history has done to it.
type session struct {
	// Client is nil if the handshake failed. Only the handshake touches it before opened is closed.
	*Client
	opened   chan struct{}
	name     string
	user     int
	revision string
	// run is the history that uses it now. answered has the ids that have had their one reply.
	run      atomic.Pointer[Run]
	answered sync.Map
	// spoiled is true if a later history must not use it, over if it is not expected to work, and gone once it cannot be used at all.
	spoiled, over, gone bool
	// dropped is true once it has dropped a stream, and lasted if the server had kept that open for a while.
	dropped, lasted bool
}

// move is a step under way.
type move struct {
	Step
	// given is the step as it was written.
	given       Step
	muted, copy bool
	index       int
	session     *session
	of          *move
	words       string
	// id and call are a request's JSON-RPC id and the number in its marker.
	id, call int64
	method   string
	question uint32
	began    time.Time
	// hangUp ends it early. answer is set before done is closed.
	hangUp    func()
	done      chan struct{}
	answer    bare.Answer
	cancelled bool
	// heard gets the first sign of life on a stream, or how it ended, and closed only the latter.
	heard, closed chan journal.Outcome
	// flowing is when the stream's headers came.
	flowing time.Time
}

// ops is the interpreter's table. Each function records its step, unless it finds that it cannot be played.
func ops() map[journal.Op]func(*Run, *move) {
	return map[journal.Op]func(*Run, *move){
		journal.DoRepeat:      (*Run).repeat,
		journal.DoOpen:        (*Run).open,
		journal.DoPing:        (*Run).request,
		journal.DoList:        (*Run).request,
		journal.DoCall:        (*Run).request,
		journal.DoRequest:     (*Run).request,
		journal.DoNotify:      (*Run).notify,
		journal.DoTear:        (*Run).tear,
		journal.DoStall:       (*Run).stall,
		journal.DoAwait:       (*Run).await,
		journal.DoCancel:      (*Run).cancel,
		journal.DoHangUp:      (*Run).hangUp,
		journal.DoListen:      (*Run).listen,
		journal.DoHear:        (*Run).hear,
		journal.DoDrop:        (*Run).drop,
		journal.DoResume:      (*Run).resume,
		journal.DoDelete:      (*Run).delete,
		journal.DoLeave:       (*Run).leave,
		journal.DoCloseStdin:  (*Run).closeStdin,
		journal.DoCloseStdout: (*Run).closeStdout,
		journal.DoCloseStderr: (*Run).closeStderr,
		journal.DoSignal:      (*Run).signal,
		journal.DoUpset:       (*Run).upset,
		journal.DoRestart:     (*Run).restart,
		journal.DoIdle:        (*Run).idle,
		journal.DoRest:        (*Run).rest,
	}
}

// Known reports whether the interpreter has the op.
func Known(op journal.Op) bool { return ops()[op] != nil }

// OnEarlier reports whether a step of that op acts on an earlier one.
func OnEarlier(op journal.Op) bool {
	switch op {
	case journal.DoAwait, journal.DoCancel, journal.DoHangUp, journal.DoHear, journal.DoDrop, journal.DoResume:
		return true
	}
	return false
}

// Begin starts a history whose steps are not known in advance.
func (p *Player) Begin(ctx context.Context, revision string) *Run {
	return p.begin(ctx, revision, false)
}

// Rehearsal is Begin for a history that the journal does not hear of.
func (p *Player) Rehearsal(ctx context.Context, revision string) *Run {
	return p.begin(ctx, revision, true)
}

func (p *Player) begin(ctx context.Context, revision string, rehearsal bool) *Run {
	// Ids below this are the bare client's own.
	const lowestID = 1_000_000
	if p.down && p.Listener() != nil {
		_ = p.Restart(ctx) // if that fails, so will the first step, and say why
	}
	p.down = false
	r := &Run{Player: p, History: History{Revision: revision}, Number: int(histories.Add(1)), parent: ctx,
		Timeout: p.Timeout, rehearsal: rehearsal, origin: time.Now(),
		sessions: map[string]*session{}, named: map[string]*move{}, ids: IDs{Last: max(p.lastID, lowestID)}}
	r.ctx, r.stop = context.WithCancel(ctx)
	r.watchListener()
	p.current.Store(r)
	return r
}

// Record keeps an event, and unless this is a rehearsal hands it to the journal.
func (r *Run) Record(e journal.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.rehearsal {
		r.Player.Record(e)
	}
	e.At = time.Since(r.origin)
	r.events = append(r.events, e)
}

// Events are the history's so far, on a clock of its own. Their secrets are not yet hidden.
func (r *Run) Events() []journal.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.events)
}

// Played is the history without the steps that were left out.
func (r *Run) Played() History {
	played := History{Revision: r.Revision, ThenConnect: r.Newcomer}
	for _, m := range r.moves {
		if !m.began.IsZero() && m.Manner != journal.Afterwards && !m.copy {
			played.Steps = append(played.Steps, m.given)
		}
	}
	return played
}

// PlayAll plays steps until a request times out.
func (r *Run) PlayAll(steps ...Step) {
	for _, step := range steps {
		if !r.halted.Load() {
			r.Play(step)
		}
	}
}

// Context ends with the history.
func (r *Run) Context() context.Context { return r.ctx }

// Go runs a helper that ends with Context.
func (r *Run) Go(helper func()) { r.helpers.Go(helper) }

// Session returns the open session of that name, for a measurement to use, or nil.
func (r *Run) Session(name string) *Client {
	s := r.usable(name)
	if s == nil {
		return nil
	}
	return s.Client
}

// Process is the one that serves the first session, if it is ours.
func (r *Run) Process() *targets.Process {
	if c := r.Session(First); c != nil && c.Process != nil {
		return c.Process
	}
	return r.Listener()
}

// Obstacle is the first reason for which a step was left out, or nil.
func (r *Run) Obstacle() error { return r.obstacle }

// Play plays one step, and returns what came of it. That is Missed if it could not be played, and nothing if it is not waited for.
func (r *Run) Play(step Step) bare.Answer {
	r.Steps = append(r.Steps, step)
	return r.play(step)
}

func (r *Run) play(step Step) bare.Answer {
	answer := r.playOne(step, false)
	for i := 1; i < step.Times && !r.halted.Load(); i++ {
		r.playOne(step.Named(fmt.Sprint(step.Name, "+", i)), true)
	}
	return answer
}

func (r *Run) playOne(step Step, isCopy bool) bare.Answer {
	m := &move{Step: step, given: step, muted: r.muted, copy: isCopy, index: len(r.moves) + 1, of: r.named[step.Of], done: make(chan struct{}), hangUp: func() {}}
	r.moves = append(r.moves, m)
	m.On = step.Session()
	if m.of != nil {
		m.On, m.session = m.of.On, m.of.session
	} else if m.Do != journal.DoOpen {
		m.session = r.usable(m.On)
	}
	switch free := m.Do == journal.DoOpen || m.Do == journal.DoIdle || m.Do == journal.DoUpset || m.Do == journal.DoRepeat || m.Do == journal.DoRestart; {
	case r.ctx.Err() != nil:
		r.skip(m, r.ctx.Err())
	case !Known(m.Do), OnEarlier(m.Do) && m.of == nil, !free && m.session == nil:
		r.skip(m, errors.New("a step had nothing to act on"))
	default:
		ops()[m.Do](r, m)
	}
	if m.Name != "" && !m.began.IsZero() {
		r.named[m.Name] = m
	}
	if !m.over() {
		return bare.Answer{}
	}
	return m.answer
}

func (r *Run) usable(name string) *session {
	s := r.sessions[name]
	if s == nil {
		return nil
	}
	<-s.opened
	if s.Client == nil || s.gone {
		return nil
	}
	return s
}

func (m *move) over() bool {
	select {
	case <-m.done:
		return true
	default:
		return false
	}
}

func (r *Run) skip(m *move, why error) {
	r.obstacle = cmp.Or(r.obstacle, why)
	m.answer = bare.Answer{Outcome: journal.Missed, Text: why.Error()}
	close(m.done)
}

// begin records a step as it is about to be played.
func (r *Run) begin(m *move, words string) {
	if m.On != First && m.On != "" {
		words += ", on session " + m.On
	}
	m.words, m.began = words, time.Now()
	if !m.muted {
		r.Record(r.event(journal.Played, m))
	}
}

func (r *Run) event(kind journal.Kind, m *move) journal.Event {
	played := &journal.Move{Index: m.index, Op: m.Do, On: m.On, Manner: m.Manner, Tool: m.Tool, Usual: time.Duration(m.Usual), Question: m.question, Copy: m.copy}
	if m.of != nil {
		played.Of = m.of.index
	}
	e := journal.Event{Kind: kind, Method: m.method, Call: m.call, User: m.User, Probe: &journal.Probe{History: r.Number, Move: played, Sent: m.words}}
	if m.session != nil && m.Manner != journal.Borrowed {
		e.User = m.session.user
	}
	return e
}

// finish records what came of a step. Each detail adds what only its op knows.
func (r *Run) finish(m *move, answer bare.Answer, details ...func(*journal.Event)) {
	e := r.event(journal.Answered, m)
	e.Outcome, e.Status, e.Text = answer.Outcome, answer.Status, answer.Text
	e.Probe.Took, e.Probe.Code = answer.Took, answer.Code
	for _, detail := range details {
		detail(&e)
	}
	if !m.muted {
		r.Record(e)
	}
	m.answer = answer
	close(m.done)
}

// done finishes a step that cannot fail.
func (r *Run) done(m *move) { r.finish(m, bare.Answer{Outcome: journal.OK, Took: time.Since(m.began)}) }

// lately words the last steps that the server could notice.
func (r *Run) lately() string {
	const most = 3
	var words []string
	for _, m := range r.moves {
		if m.words != "" && m.Do != journal.DoIdle && m.Do != journal.DoAwait && m.Manner != journal.Afterwards {
			words = append(words, m.words)
		}
	}
	return strings.Join(words[max(0, len(words)-most):], "; then ")
}
