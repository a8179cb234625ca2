package pool

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/pool/internal/rpc"
	"github.com/mcpquake/mcpquake/pool/internal/wire"
)

// session is one generation of an entry. A renewal makes another and leaves
// this one to its calls. It implements wire.Sink.
type session struct {
	entry *entry
	users atomic.Int64 // its calls, and the entry while it is current
	life  context.Context
	end   context.CancelCauseFunc
	// wired is closed once wire is set: a server may speak before that.
	wired    chan struct{}
	wire     wire.Wire
	wireDone chan struct{}
	workers  sync.WaitGroup

	// Set by the handshake, and fixed after it.
	modern   bool
	protocol string
	greeting []byte // the result of initialize or server/discover, unless that was skipped

	meta       atomic.Pointer[requestMeta]
	openedAt   atomic.Pointer[time.Time] // set from the handshake's success until the end is reported
	calls      atomic.Int64              // under way
	strayUntil atomic.Int64              // until then a call that was given up may still cause requests
	catalog    catalog

	mu       sync.Mutex
	requests map[string]context.CancelFunc // the server's, by raw id
	serving  int                           // those, and answers on their way
	callers  map[int64]*caller             // by progress token
	watches  map[string]*watch             // by URI
	listens  map[int64]*listen             // by request id
}

// requestMeta is what each request of 2026-07-28 carries.
type requestMeta struct {
	level   string
	members []byte
}

func (e *entry) newSession() *session {
	s := &session{entry: e, wired: make(chan struct{}), wireDone: make(chan struct{})}
	s.life, s.end = context.WithCancelCause(context.Background())
	s.catalog.learning = make(chan struct{}, 1)
	s.users.Store(1)
	e.sessions.Add(1)
	return s
}

func (s *session) hold() bool {
	for {
		users := s.users.Load()
		if users == 0 {
			return false
		}
		if s.users.CompareAndSwap(users, users+1) {
			return true
		}
	}
}

func (s *session) release() {
	if s.users.Add(-1) == 0 {
		go s.close()
	}
}

func (s *session) close() {
	defer s.entry.sessions.Done()
	s.ended(nil)
	s.end(ErrClosed)
	if s.wire != nil {
		s.wire.Close(s.entry.pool.cleanup)
	}
	close(s.wireDone)
	s.workers.Wait()
}

func (s *session) Lost(err error) {
	s.end(err)
	s.ended(err)
	s.entry.drop(s)
}

// call sends one request on this session and no other.
func (s *session) call(ctx context.Context, call wire.Call, buf []byte) ([]byte, error) {
	if call.ID == 0 {
		call.ID = rpc.NextID()
	}
	if meta := s.meta.Load(); meta != nil && call.Meta == nil {
		call.Meta = meta.members
	}
	return s.wire.Call(ctx, call, buf)
}

// setLevel asks for log messages of a level and above.
func (s *session) setLevel(ctx context.Context, level string) error {
	if s.modern {
		s.setMeta(level)
		return nil
	}
	_, err := s.call(ctx, wire.Call{Method: "logging/setLevel", Params: encode(object{"level": level})}, nil)
	return err
}

func (s *session) setMeta(level string) {
	p := s.entry.pool
	s.meta.Store(&requestMeta{level, p.encodeMeta(&p.opts.Handlers, level)})
}

// encodeMeta returns the members of a request's "_meta", without braces.
func (p *Pool) encodeMeta(h *Handlers, level string) []byte {
	capabilities := h.capabilities()
	if p.opts.Tasks {
		capabilities["extensions"] = object{tasksExtension: object{}}
	}
	meta := object{
		metaPrefix + "protocolVersion":    modernRevision,
		metaPrefix + "clientInfo":         p.opts.Client,
		metaPrefix + "clientCapabilities": capabilities,
	}
	if level != "" {
		meta[metaPrefix+"logLevel"] = level
	}
	members := encode(meta)
	return members[1 : len(members)-1]
}

const metaPrefix = "io.modelcontextprotocol/"

type object = map[string]any

// encode marshals a value of the pool's own making, which cannot fail.
func encode(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}
