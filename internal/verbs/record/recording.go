package record

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/secret"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
)

// These keep the file within what a scenario may hold.
const (
	maxSessions = 100
	maxCalls    = 5000
	maxBytes    = 1 << 20
)

// Recording is what has passed between a host and its server. It is safe for several goroutines.
type Recording struct {
	secrets *secret.Set
	now     func() time.Time
	// changed holds a token if there is something new to save.
	changed chan struct{}

	mu sync.Mutex // guards the fields below, and every session and call
	// sessions holds those that have made a call.
	sessions            []*session
	calls, bytes, known int
	// flags are those that would reach the server as the host did, by name; a header's name is "header NAME".
	flags map[string]string
	// warnings say what the file lacks, each once.
	warnings []string
	stopped  bool
	// texts are the strings that the host sent, and learned says that a secret became known since they were last searched.
	texts   []*yaml.Node
	learned bool
}

// session is one host's conversation, and becomes one journey.
type session struct {
	*Recording
	// opened is when the handshake ended, if one was seen.
	opened time.Time
	calls  []*call
	// waiting holds the host's requests by id, and asked the server's.
	waiting map[string]*call
	asked   map[string]question
	roots   answer
	values  values
	// Over HTTP: it had an id, and the host deleted it, tried to open its stream, or hung up on that.
	identified, deleted, listened, hungUp bool
}

// call is one step: a request, with its further pages or rounds of questions.
type call struct {
	id, method, name string
	// step holds the keys that say what is sent, and is nil if a replay sends this by itself.
	step         []*yaml.Node
	params       gjson.Result
	began, ended time.Time
	refused      bool
	// questions are those of an input_required reply, by key, until the host comes back with the answers.
	questions map[string]question
	answers   map[string]answer
	// saves maps paths into its reply to names.
	saves map[string]string
}

// question is a request of the server's.
type question struct {
	method string
	during *call
	at     time.Time
}

type answer struct {
	keys  []*yaml.Node
	after time.Duration
}

func newRecording(secrets *secret.Set, now func() time.Time) *Recording {
	return &Recording{secrets: secrets, now: now, changed: make(chan struct{}, 1), flags: map[string]string{}}
}

func (r *Recording) newSession() *session {
	return &session{Recording: r, waiting: map[string]*call{}, asked: map[string]question{}, values: newValues()}
}

// change runs f under the lock, unless the recording has stopped.
func (r *Recording) change(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		return
	}
	f()
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// stop keeps what our own leaving causes from being taken for the host's doing.
func (r *Recording) stop() { r.change(func() { r.stopped = true }) }

func (r *Recording) warn(warning string) {
	if !slices.Contains(r.warnings, warning) {
		r.warnings = append(r.warnings, warning)
	}
}

func (r *Recording) tooLong() {
	r.change(func() { r.warn("A message of over 16 MiB was passed on, but not recorded.") })
}

// messages gives a message, or each of a batch. What is not JSON is passed on all the same, and is no step.
func messages(data []byte) []gjson.Result {
	if data = bytes.TrimPrefix(data, []byte("\uFEFF")); !gjson.ValidBytes(data) {
		return nil
	}
	return gjson.ParseBytes(data).Array()
}

// fromHost takes in what the host sends, before the server can see it, and returns the requests in it.
func (s *session) fromHost(data []byte) (requests []*call) {
	all := messages(data)
	s.change(func() {
		for _, m := range all {
			id, method := m.Get("id"), m.Get("method").Str
			switch q, asked := s.asked[id.Raw]; {
			case method == "" && asked:
				delete(s.asked, id.Raw)
				s.answered(q, m.Get("result"))
			case method == "notifications/cancelled":
				if c := s.waiting[m.Get("params.requestId").Raw]; c != nil {
					delete(s.waiting, c.id)
					c.ended = s.now()
					s.warn("The host cancelled a call; a replay waits for its reply.")
				}
			case method != "" && id.Exists():
				if c := s.request(method, m.Get("params")); c != nil {
					c.id, s.waiting[id.Raw], requests = id.Raw, c, append(requests, c)
				}
			}
		}
	})
	return requests
}

// request returns the call that a request begins or continues, or nil.
func (s *session) request(method string, params gjson.Result) *call {
	if revision := params.Get(`_meta.io\.modelcontextprotocol/protocolVersion`).Str; revision != "" && method != "server/discover" {
		s.flags["protocol"] = revision
	}
	c := &call{method: method, name: cmp.Or(params.Get("name").Str, params.Get("uri").Str), params: params, began: s.now(),
		answers: map[string]answer{}, saves: map[string]string{}}
	switch {
	case method == scenario.Handshake || method == "server/discover":
		return c
	case method == "subscriptions/listen" || strings.HasPrefix(method, "tasks/"):
		return nil
	}
	nextPage := listed(method) != "" && params.Get("cursor").Exists()
	for _, earlier := range slices.Backward(s.calls) {
		nextRound := earlier.questions != nil && (params.Get("inputResponses").Exists() || params.Get("requestState").Exists())
		if earlier.method == method && earlier.name == c.name && (nextPage || nextRound) {
			for key, result := range params.Get("inputResponses").Map() {
				s.answered(earlier.questions[key], result)
			}
			earlier.questions = nil
			return earlier
		}
	}
	if s.Recording.calls >= maxCalls || s.bytes+len(params.Raw) > maxBytes || s.calls == nil && len(s.sessions) == maxSessions {
		s.warn(fmt.Sprintf("Calls were left out: a recording holds %d sessions, %s calls and 1 MiB of arguments.", maxSessions, text.Number(maxCalls)))
		return nil
	}
	if s.calls == nil {
		s.sessions = append(s.sessions, s)
	}
	c.step = s.stepOf(c)
	s.Recording.calls, s.bytes, s.calls = s.Recording.calls+1, s.bytes+len(params.Raw), append(s.calls, c)
	return c
}

// listed is the word by which a step lists, or "".
func listed(method string) string {
	if what, ok := strings.CutSuffix(method, "/list"); ok && slices.Contains([]string{"tools", "resources", "prompts", "resources/templates"}, what) {
		return what
	}
	return ""
}

// turnedAway forgets requests that HTTP refused or redirected. A host that sends them again is heard again.
func (s *session) turnedAway(requests []*call) {
	s.change(func() {
		for _, c := range requests {
			delete(s.waiting, c.id)
			s.calls = slices.DeleteFunc(s.calls, func(other *call) bool { return other == c && c.ended.IsZero() })
		}
	})
}

// fromServer takes in what the server sends, before the host can see it. within holds the requests whose own stream it came on.
func (s *session) fromServer(data []byte, within []*call) {
	all := messages(data)
	s.change(func() {
		for _, m := range all {
			id, method := m.Get("id"), m.Get("method").Str
			if !id.Exists() {
				continue
			}
			if method != "" {
				s.asked[id.Raw] = question{method, s.cause(within), s.now()}
				continue
			}
			c := s.waiting[id.Raw]
			// Hosts that have no session may use the same ids at once.
			if i := slices.IndexFunc(within, func(c *call) bool { return c.id == id.Raw }); i >= 0 {
				c = within[i]
			}
			if c != nil {
				delete(s.waiting, id.Raw)
				s.replied(c, m.Get("result"))
			}
		}
	})
}

// cause is the call that a server's request most likely belongs to, or nil.
func (s *session) cause(within []*call) *call {
	if len(within) > 0 {
		return within[0]
	}
	for _, c := range slices.Backward(s.calls) {
		if s.waiting[c.id] == c && c.name != "" {
			return c
		}
	}
	return nil
}

func (s *session) replied(c *call, result gjson.Result) {
	switch {
	case c.step == nil:
		if revision := result.Get("protocolVersion").Str; revision != "" {
			s.flags["protocol"] = revision
		}
		s.opened = s.now()
	case result.Get("resultType").Str == "input_required":
		c.questions = map[string]question{}
		for key, request := range result.Get("inputRequests").Map() {
			c.questions[key] = question{request.Get("method").Str, c, s.now()}
		}
	default:
		c.ended, c.refused = s.now(), !result.Exists() || result.Get("isError").Bool()
		// What is listed is the same for everyone, and a task's result comes by other means.
		if !c.refused && listed(c.method) == "" && result.Get("resultType").Str != "task" {
			s.learn(c, content.Of(c.method, result))
		}
	}
}

// answerKeys says what each of a server's requests is called in a scenario, and what is kept of its answer.
var answerKeys = map[string][]string{
	"elicitation/create":     {scenario.Elicitation, "action", "content"},
	"sampling/createMessage": {scenario.Sampling, "content", "role", "model", "stopReason"},
	"roots/list":             {scenario.Roots},
}

func (s *session) answered(q question, result gjson.Result) {
	keys := answerKeys[q.method]
	if keys == nil || !result.IsObject() || s.bytes+len(result.Raw) > maxBytes {
		return
	}
	s.bytes += len(result.Raw)
	a := answer{after: s.now().Sub(q.at)}
	if keys[0] == scenario.Roots {
		roots := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
		for _, root := range result.Get("roots").Array() {
			roots.Content = append(roots.Content, mapping(s.members(nil, root, "uri", "name")...))
		}
		a.keys = []*yaml.Node{word(scenario.Roots), roots}
		s.roots = a
		return
	}
	if q.during == nil {
		s.warn("The server asked the host something between calls; a replay has no answer to that.")
		return
	}
	if _, again := q.during.answers[keys[0]]; again {
		s.warn("The server asked twice in one call; a replay gives the first answer to both.")
		return
	}
	a.keys = s.members(q.during, result, keys[1:]...)
	q.during.answers[keys[0]] = a
}
