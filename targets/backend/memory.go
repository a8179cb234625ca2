package backend

import (
	"cmp"
	"crypto/tls"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// Options say how a run's proxies treat the real backends.
type Options struct {
	// Replay answers repeats from memory. Without it everything is forwarded.
	Replay bool
	// Uncapped forwards what cannot be replayed, however often. It is for a user who has asked for load.
	Uncapped bool
	// Secret reports whether a header or a field of that name holds a credential.
	Secret func(name string) bool
}

// Memory is what the proxies of one run share: the authority, the replies seen, and the count of real calls.
type Memory struct {
	options   Options
	authority *authority
	seed      maphash.Seed
	links     atomic.Int64
	started   atomic.Bool

	mu    sync.Mutex // guards the fields below; Proxy.mu is never taken under it
	hosts map[string]*host
	tools map[string]*tool
	// grants maps the hash of a token to the grant that gave it.
	grants map[uint64]uint64
	// real counts the calls that reached a real backend.
	real int
	// held is the bytes of replies kept: of those at the start, and of later ones.
	heldAtStart, held int
}

// Use is what the server did with one backend.
type Use struct {
	Host  string
	Tools []string
	// Forwarded and Replayed count requests. Refused ones met the cap.
	Forwarded, Replayed, Refused, Connections int64
	// Opaque is true if it got bytes that are no HTTP request to us.
	Opaque bool
	// Aside says why we do not read its traffic, if that is so.
	Aside string
}

type host struct {
	Use
	certificate *tls.Certificate
	// asked is true once a request for it has been read.
	asked bool
	// grants is true if one was for a token.
	grants     bool
	recordings []*recording
}

type tool struct {
	hosts []string
	real  int
	// last is its latest call that passed opaque bytes.
	last *call
	// streams is true if it sends such bytes to another machine, and signs if its credential keeps changing.
	streams, signs bool
	// fetches is true once a call has asked for a token, and reuses once one has done without.
	fetches, reuses bool
}

// Reach is what is known of a tool's backends.
type Reach struct {
	// Opaque are those of its Hosts that get no HTTP request.
	Hosts, Opaque []string
	// Aside names one for which we stand aside, and says why.
	Aside string
	// Real counts its calls that reached a real backend.
	Real int
	// Replayed is true if its requests are now answered from memory, so that more calls cost nothing.
	Replayed bool
	// Remote is true if each further call would reach another machine.
	Remote bool
	// Renews is true while every call has asked for a token, which is never answered from memory.
	Renews bool
}

// mostHosts bounds the memory of a server that crawls. Further hosts share one entry.
const mostHosts = 1000

// NewMemory makes the run's authority.
func NewMemory(options Options) (*Memory, error) {
	authority, err := newAuthority()
	return &Memory{options: options, authority: authority, seed: maphash.MakeSeed(),
		hosts: map[string]*host{}, tools: map[string]*tool{}, grants: map[uint64]uint64{}}, err
}

// Uses lists the backends by name. It works on a nil Memory.
func (m *Memory) Uses() (uses []Use) {
	if m == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(m.hosts)) {
		use := m.hosts[name].Use
		use.Tools = slices.Sorted(slices.Values(use.Tools))
		uses = append(uses, use)
	}
	return uses
}

// Reach is what has been learnt of the tool.
func (m *Memory) Reach(name string) Reach {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := cmp.Or(m.tools[name], &tool{})
	reach := Reach{Hosts: slices.Clone(t.hosts), Real: t.real, Renews: t.fetches && !t.reuses}
	reach.Remote = t.streams || reach.Renews
	for _, each := range t.hosts {
		h := m.host(each)
		if h.Opaque && !h.asked {
			reach.Opaque = append(reach.Opaque, each)
		}
		if h.Aside != "" {
			reach.Aside = each + ", since " + h.Aside
		}
		switch {
		case m.options.Replay && !t.signs && h.Aside == "" && h.canReplay(name):
			reach.Replayed = true
		// Once the cap is spent we would refuse its requests, wherever the backend is.
		case !isLocal(each) || m.options.Replay && h.asked:
			reach.Remote = true
		}
	}
	reach.Replayed = reach.Replayed && !reach.Remote
	return reach
}

// host needs mu.
func (m *Memory) host(name string) *host {
	if m.hosts[name] == nil && len(m.hosts) >= mostHosts {
		name = "other hosts"
	}
	if m.hosts[name] == nil {
		m.hosts[name] = &host{Use: Use{Host: name}}
	}
	return m.hosts[name]
}

// tool needs mu.
func (m *Memory) tool(name string) *tool {
	if m.tools[name] == nil {
		m.tools[name] = &tool{}
	}
	return m.tools[name]
}

// join notes that the tool calls the host. It needs mu.
func (m *Memory) join(name string, h *host) {
	if t := m.tool(name); !slices.Contains(t.hosts, h.Host) {
		t.hosts, h.Tools = append(t.hosts, h.Host), append(h.Tools, name)
	}
}

func (m *Memory) count(host string, change func(*Use)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.host(host).Use)
}

// passed notes opaque bytes, sent during c if that is not nil.
func (m *Memory) passed(host string, c *call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := m.host(host)
	h.Opaque = true
	if c == nil {
		return
	}
	m.join(c.tool, h)
	if t := m.tool(c.tool); !isLocal(host) && t.last != c {
		t.last, t.streams = c, true
		m.charge(c.tool, c)
	}
}

// ended notes whether a call asked for a token, and reports whether the tool's next may be expected to.
func (m *Memory) ended(c *call) (renews bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.tool(c.tool)
	t.reuses = t.reuses || !c.fetched && (t.fetches || len(c.Hosts) > 0)
	t.fetches = t.fetches || c.fetched
	return c.fetched && !t.reuses
}

func (m *Memory) standsAside(host string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.host(host).Aside != ""
}

func (m *Memory) noteAsked(host string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.host(host).asked = true
}

func (m *Memory) wasAsked(host string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.host(host).asked
}

func (m *Memory) grantsTokens(host string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.host(host).grants
}

func (m *Memory) certificate(name string) (_ *tls.Certificate, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := m.host(name)
	if h.Host != name {
		return m.authority.certify(nameOf(name))
	}
	if h.certificate == nil {
		h.certificate, err = m.authority.certify(nameOf(name))
	}
	return h.certificate, err
}
