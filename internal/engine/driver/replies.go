package driver

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/mcpquake/mcpquake/pool"
)

// Each stretch of keeping has these limits. The bytes are of one operation, and of all.
const (
	repliesKept    = 24
	bytesKeptOfOne = 8 << 20
	bytesKept      = 32 << 20
)

// Reply is what a server answered, with secrets hidden. A JSON-RPC error has a Code, and no Result.
type Reply struct {
	Method, Result string
	Code           int
}

// replies keeps the first of each operation, while it is asked to.
type replies struct {
	keeping atomic.Bool

	mu    sync.Mutex // guards the fields below
	kept  map[string][]Reply
	bytes int
}

// KeepReplies turns the keeping on or off, and hands over what has been kept, by operation.
func (s *service) KeepReplies(on bool, kept *map[string][]Reply) error {
	r := &s.replies
	r.keeping.Store(on)
	r.mu.Lock()
	defer r.mu.Unlock()
	*kept, r.kept, r.bytes = r.kept, map[string][]Reply{}, 0
	for _, list := range *kept {
		for i := range list {
			list[i].Result = s.secrets.Scrub(list[i].Result)
		}
	}
	return nil
}

// note passes over a call that the server did not answer.
func (r *replies) note(operation, method string, result []byte, err error) {
	if !r.keeping.Load() {
		return
	}
	reply := Reply{Method: method}
	refusal, refused := errors.AsType[*pool.RPCError](err)
	_, toolFailed := errors.AsType[*pool.ToolError](err)
	if refused {
		reply.Code, result = refusal.Code, nil
	} else if err != nil && !toolFailed {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if n := len(r.kept[operation]); r.kept != nil && n < repliesKept && n*len(result) < bytesKeptOfOne && r.bytes < bytesKept {
		reply.Result = string(result)
		r.kept[operation], r.bytes = append(r.kept[operation], reply), r.bytes+len(result)
	}
}
