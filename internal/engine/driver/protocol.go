// Package driver is the process that makes the calls. It holds nothing but the
// load generator and the client, so its goroutines, descriptors, children and
// CPU are the client's. The runner commands it by net/rpc over its stdin and stdout.
package driver

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/marker"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/pool"
	"github.com/mcpquake/mcpquake/results/journal"
)

// A gate may drive an older build, so fields here are added, never changed.

// Plan sets a driver up.
type Plan struct {
	// onEvent is set within the driver, for its pools.
	onEvent func(pool.Event)

	// Origin is the zero of the journal's clock.
	Origin  time.Time
	Servers []Server
	Users   int
	// PerCall opens a session for each call.
	PerCall bool
	// Observed makes the driver write journal events, and mark each call for the tap.
	Observed bool
	// Foreign means that the servers are an audited program's front.
	Foreign bool
	// CancelFirst cancels the first call of each new key, which is the one that starts its handshake.
	CancelFirst bool
	Marker      marker.Prefix
	Seed        int64
	Timeout     time.Duration
	// Startup bounds discovery, which may wait for a server to start.
	Startup    time.Duration
	IdleTTL    time.Duration
	MaxEntries int
	// Journeys replace each load's Mix. Shard, from 0, of Shards takes rows of its own.
	Journeys      scenario.Journeys
	Shard, Shards int
	// Secrets are hidden in every error.
	Secrets []string
}

// Server says how to reach one upstream.
type Server struct {
	Name    string
	Command []string
	Env     []string
	Dir     string
	// Piped means stdio framing on the driver's extra files: the first to read, the second to write.
	Piped  bool
	URL    string
	Header http.Header
	// CACert is a PEM file to trust beside the system's authorities.
	CACert   string
	SSE      bool
	HTTP2    bool
	Protocol string
	// Credentials has one entry for each user, or none.
	Credentials []Credential
}

// Credential is one user's grant. Without a TokenURL it cannot be refreshed.
type Credential struct {
	Upstream, User, Grant     int
	Access, Refresh, TokenURL string
}

// Discovery is what an upstream says of itself.
type Discovery struct {
	Protocol string
	Server   string
	// Refusal is set, with the HTTP Status, if the server turned the client away.
	Refusal string
	Status  int
	// Redirect is set if each request is sent on to another path.
	Redirect string
	// Tools is a JSON array of mcp.Tool.
	Tools json.RawMessage
	// Journeys is false of a driver that cannot play the plan's.
	Journeys bool
}

// Question asks about one upstream.
type Question struct {
	Upstream int
	// Tools asks for the tool list too; Remove, in a reconfiguration, removes the entry first.
	Tools, Remove bool
}

// Load is one stretch of calls.
type Load struct {
	Mix           []scenario.Operation
	Subscriptions []scenario.Subscription
	Stages        []loadgen.Stage
	Poisson       bool
	Phase         float64
	// Rows is how many of each data file the run has used.
	Rows map[string]int
	// Hold keeps the load going past its duration until Release.
	Hold bool
	// Every is the length of an Interval.
	Every time.Duration
}

// Totals is loadgen.Totals, with its histograms encoded.
type Totals struct {
	Scheduled, OK, Failed, Cancelled, Shed, PeakInFlight int64
	Elapsed                                              time.Duration
	Errors                                               map[string]int64
	Latency, Service, FailedLatency, Lag                 string
	Late                                                 int64
	Breakdown                                            loadgen.Breakdown
	// Rows is Load.Rows after this load.
	Rows map[string]int
}

// Interval is loadgen.Interval, with its histogram encoded.
type Interval struct {
	At, Length                                       time.Duration
	Scheduled, OK, Failed, Cancelled, Shed, InFlight int64
	// An older driver fills Latency in place of Counts.
	Latency string
	Counts  hist.Counts
}

// News is all that has happened since the last poll.
type News struct {
	// Secrets are those that agents have saved from replies.
	Secrets []string
	// Events are in no order. None before Until is still to come.
	Events    []journal.Event
	Until     time.Duration
	Intervals []Interval
	// Started is the number of the latest call.
	Started               int64
	Goroutines, HeapBytes int64
	Trouble               Trouble
}

// Cancellation cancels the calls that start within Window and for which marker.Draw(call, Salt) < Share.
type Cancellation struct {
	Share  float64
	Salt   int64
	Window time.Duration
	// Latest is the longest that a call runs before it is cancelled.
	Latest time.Duration
}

// Picks reports whether the call is one to cancel.
func (c Cancellation) Picks(call int64) bool { return marker.Draw(call, c.Salt) < c.Share }

// None is the argument or result of a command that has none.
type None = bool
