package analysis

import (
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// linger is how long a failed call or an ended session is kept, for events that
// the tap could only see after the client had moved on.
const linger = 2 * time.Second

// ledger is the state that several checks need: calls in flight, sessions and faults.
type ledger struct {
	Setup
	now time.Duration
	// loadBegan is the zero of every time that a user sees, as it is of the faults' schedule.
	loadBegan, loadEnded time.Duration
	// event is the one in hand, kept here so that none is allocated.
	event journal.Event
	// probe names the probe under way, whose events the ledger does not see.
	probe string
	// loading is true between LoadBegan and LoadEnded; finished after an uninterrupted ArmEnded.
	loading, loaded, finished bool

	upstreams  []*upstream
	calls      map[int64]*call
	lingering  []*call
	spare      []*call
	sessions   map[sessionID]*session
	agents     roster
	faults     faultLog
	activity   activity
	recent     []journal.Event
	bookkeeper bookkeeper

	// stalls is when the suite's own processes were starved of CPU, and stalled for how long in all.
	stalls  spans
	stalled time.Duration
	// hampered is the limit of this machine that the load met, if any.
	hampered string

	wire       results.Wire
	violations int
	// cancelledInFlight counts the calls that were cancelled while the upstream had them.
	cancelledInFlight int64

	onCallClosed  func(*call)
	onSessionGone func(*session)
}

// upstream is the state of one server, and of the calls to it.
type upstream struct {
	Upstream
	traffic
	users map[int]*user
	// stateful is true once it has completed a handshake whose result it can forget.
	stateful bool
	// issuesIDs is true once it has issued an Mcp-Session-Id.
	issuesIDs  bool
	handshakes int64
	// shaking counts handshakes under way.
	shaking int
	// unseen counts the streams that retired entries were opening, and that the tap has yet to see.
	unseen int
	// drain follows the entries that the host has replaced, while they finish their calls.
	drain drain
	// startup is how long its first stdio process took to answer.
	startup time.Duration
	down    bool
	// struck is when a fault or the upstream was cutting traffic; unsettled adds
	// the time until the client had recovered, and changes that the host made.
	struck, unsettled spans
	// backlogged is when it was slow to accept connections, so that later calls could overtake earlier ones.
	backlogged spans
	untied     untied
	healing    healing
	costs      costs
}

// user is the state of one user of one upstream.
type user struct {
	traffic
	grant int
	// newestOK is when the latest-started successful call began, or 0 if there was none.
	newestOK time.Duration
}

// traffic counts calls that have not ended, and those of them that the upstream has.
type traffic struct{ inFlight, onWire int64 }

func newLedger(setup Setup) *ledger {
	l := &ledger{Setup: setup, calls: map[int64]*call{}, sessions: map[sessionID]*session{}}
	for _, u := range setup.Upstreams {
		l.upstreams = append(l.upstreams, &upstream{Upstream: u, users: map[int]*user{}})
	}
	return l
}

func (u *upstream) user(index int) *user {
	if u.users[index] == nil {
		u.users[index] = &user{}
	}
	return u.users[index]
}

// key is what a client may keep one session for.
type key struct{ upstream, user, grant int }

// pooledAlone is true if all users of the upstream count as one key.
func (l *ledger) pooledAlone(u *upstream) bool { return u.Stdio || !u.Identified || l.Policy != Shared }

func (l *ledger) keyOf(e *journal.Event) key {
	if l.pooledAlone(l.upstreams[e.Upstream]) {
		return key{upstream: e.Upstream}
	}
	return key{e.Upstream, e.User, e.Grant}
}

// sessionsPerKey is the number of sessions that the policy lets one key hold.
func (l *ledger) sessionsPerKey() int {
	if l.Policy == PerClient {
		return l.Users
	}
	return 1
}

// enter updates the ledger with an event, and returns the call that it is about.
func (l *ledger) enter(e *journal.Event) *call {
	u := l.upstreams[e.Upstream]
	switch e.Kind {
	case journal.LoadBegan:
		l.loading, l.loadBegan = true, e.At
	case journal.LoadEnded:
		l.loading, l.loaded, l.loadEnded = false, true, e.At
	case journal.Rotated:
		u.user(e.User).grant = e.Grant
	case journal.ConnOpened:
		l.wire.Connections++
	case journal.Spawned:
		l.wire.Processes++
	case journal.ConnRefused, journal.ConnDropped:
		u.struck.addIf(e.Outcome != journal.OK, e.At)
	case journal.OutageBegan, journal.OutageEnded:
		u.down = e.Kind == journal.OutageBegan
	case journal.FaultBegan, journal.FaultEnded:
		l.enterFault(u, e)
	case journal.Backlogged:
		u.backlogged.add(e.At-time.Duration(e.N), e.At)
	case journal.Hampered:
		l.hampered, l.bookkeeper.shortage = e.Text, e.Text
	case journal.ArmEnded:
		l.finished = l.loaded && e.Outcome != journal.Cancelled
		l.sweep(e.At + 1)
	}
	if e.Method == initialize {
		l.enterHandshake(u, e)
	}
	if e.Kind == journal.Reply && (e.Method == initialize || e.Method == initialized || e.Method == discover) {
		// Calls that wait for a handshake fail with it. One that the client abandons is its own doing.
		u.struck.addIf(e.Outcome != journal.OK && e.Outcome != journal.HungUp && !redirected(e), e.At)
	}
	if e.Call == 0 {
		l.remember(e)
		u.untied.enter(e)
	}
	l.activity.enter(e)
	c := l.enterCall(u, e)
	l.enterSession(u, e, c)
	l.enterAgent(e, c)
	l.enterCost(u, e, c)
	return c
}

// leave lets go of what the checks no longer need after an event.
func (l *ledger) leave(e *journal.Event, c *call) {
	if e.Kind != journal.CallEnded || c == nil {
		return
	}
	if c.succeeded() {
		l.bookSuccess(c)
	}
	if c.outcome == journal.OK && c.open == 0 && c.cancelled == 0 {
		l.closeCall(c)
	} else {
		l.lingering = append(l.lingering, c)
	}
}

// sweep closes the calls, and drops the sessions, that ended before the given time.
func (l *ledger) sweep(before time.Duration) {
	n := 0
	for ; n < len(l.lingering) && l.lingering[n].ended < before; n++ {
		l.closeCall(l.lingering[n])
	}
	l.lingering = l.lingering[n:]
	l.agents.sweep(before)
	for id, s := range l.sessions {
		if s.gone() && s.calls == 0 && max(s.lastUsed, s.goneAt)+l.Timeout < before {
			delete(l.sessions, id)
		}
	}
}

const (
	initialize  = "initialize"
	initialized = "notifications/initialized"
	cancelled   = "notifications/cancelled"
	discover    = "server/discover"
	// modern is the first revision that has no handshake.
	modern = "2026-07-28"
)

func (l *ledger) enterHandshake(u *upstream, e *journal.Event) {
	switch e.Kind {
	case journal.Request:
		l.wire.Initializes++
		u.handshakes++
		u.shaking++
	case journal.Reply:
		u.shaking--
		if redirected(e) {
			l.wire.Initializes--
		}
	}
}

func redirected(e *journal.Event) bool { return e.Status/100 == 3 }

// grace is how long a client may take to act on something that the wire has shown it.
func (l *ledger) grace() time.Duration {
	return min(time.Second, max(l.Timeout/2, 250*time.Millisecond))
}
