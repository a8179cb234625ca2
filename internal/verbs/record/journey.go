package record

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mitchellh/go-wordwrap"
	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/mcpquake/mcpquake/internal/base/template"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
)

// maxBranches is the most that a parallel step may hold.
const maxBranches = 100

var plain = regexp.MustCompile(`^[A-Za-z_][\w./-]*$`)

// word is a string that stays on one line, and is never read as anything else.
func word(s string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: strings.ToValidUTF8(s, "?")}
	if !plain.MatchString(s) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

func bare(s string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: s} }

// mapping takes keys and values in turn.
func mapping(pairs ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: pairs}
}

func inline(pairs []*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle, Content: pairs}
}

// pause adds one under key, unless it is too short to be anyone's thinking.
func pause(pairs []*yaml.Node, key string, d time.Duration) []*yaml.Node {
	if d < 20*time.Millisecond {
		return pairs
	}
	return append(pairs, word(key), bare(d.Round(10*time.Millisecond).String()))
}

// members copies those of an object's that it has.
func (s *session) members(c *call, object gjson.Result, keys ...string) (pairs []*yaml.Node) {
	for _, key := range keys {
		if value := object.Get(key); value.Type != gjson.Null {
			pairs = append(pairs, word(key), s.node(c, value, key, key))
		}
	}
	return pairs
}

// stepOf gives the keys that say what a call sends.
func (s *session) stepOf(c *call) []*yaml.Node {
	kind := map[string]string{"tools/call": "tool", "prompts/get": "prompt", "resources/read": "resource"}[c.method]
	switch {
	case listed(c.method) != "":
		return []*yaml.Node{word("list"), word(listed(c.method))}
	case kind == "resource" && c.name != "":
		return []*yaml.Node{word(kind), s.node(c, c.params.Get("uri"), "uri", "uri")}
	case kind != "" && c.name != "":
		step := []*yaml.Node{word(kind), word(template.Escape(c.name))}
		if args := c.params.Get("arguments"); len(args.Map()) > 0 {
			step = append(step, word("args"), s.node(c, args, "", ""))
		}
		return step
	}
	var params []*yaml.Node
	c.params.ForEach(func(key, value gjson.Result) bool {
		if key.Type == gjson.String && key.Str != "_meta" {
			params = append(params, word(template.Escape(key.Str)), s.node(c, value, key.Str, key.Str))
		}
		return true
	})
	if params == nil {
		return []*yaml.Node{word("method"), word(c.method)}
	}
	return []*yaml.Node{word("method"), word(c.method), word("params"), inline(params)}
}

func (a answer) node() *yaml.Node { return inline(pause(slices.Clone(a.keys), "after", a.after)) }

func (c *call) keys() []*yaml.Node {
	keys := slices.Clone(c.step)
	var saves, answers []*yaml.Node
	for _, path := range slices.Sorted(maps.Keys(c.saves)) {
		saves = append(saves, word(c.saves[path]), word(path))
	}
	for _, kind := range slices.Sorted(maps.Keys(c.answers)) {
		answers = append(answers, word(kind), c.answers[kind].node())
	}
	if answers != nil {
		keys = append(keys, word("answers"), mapping(answers...))
	}
	if saves != nil {
		keys = append(keys, word("save"), inline(saves))
	}
	if c.refused {
		keys = append(keys, word("expect-error"), bare("true"))
	}
	return keys
}

// together counts the first calls that were all in flight at once, so that none can depend on another, and says when the last ended.
func together(calls []*call) (n int, ended time.Time) {
	for n < min(len(calls), maxBranches) {
		next := calls[n]
		if slices.ContainsFunc(calls[:n], func(c *call) bool { return !c.ended.IsZero() && !c.ended.After(next.began) }) {
			break
		}
		n, ended = n+1, slices.MaxFunc([]time.Time{ended, next.began, next.ended}, time.Time.Compare)
	}
	return n, ended
}

// journey also returns how long the session took.
func (s *session) journey(name string) (_ *yaml.Node, took time.Duration) {
	steps := &yaml.Node{Kind: yaml.SequenceNode}
	began := cmp.Or(s.opened, s.calls[0].began)
	if wait := s.calls[0].began.Sub(began); wait >= 250*time.Millisecond {
		steps.Content = append(steps.Content, mapping(pause(nil, "think", wait)...))
	}
	for rest := s.calls; len(rest) > 0; {
		n, ended := together(rest)
		keys := rest[0].keys()
		if n > 1 {
			branches := &yaml.Node{Kind: yaml.SequenceNode}
			for _, c := range rest[:n] {
				branches.Content = append(branches.Content, mapping(c.keys()...))
			}
			keys = []*yaml.Node{word("parallel"), branches}
		}
		if rest, took = rest[n:], ended.Sub(began); len(rest) > 0 {
			keys = pause(keys, "think", rest[0].began.Sub(ended))
		}
		steps.Content = append(steps.Content, mapping(keys...))
	}
	keys := []*yaml.Node{word("name"), word(name)}
	if s.identified && !s.listened {
		keys = append(keys, word("listen"), bare("false"))
	}
	if s.identified && s.hungUp && !s.deleted {
		share := bare("100%")
		share.LineComment = "the host left with no DELETE"
		keys = append(keys, word("vanish"), share)
	}
	if s.roots.keys != nil {
		keys = append(keys, word("answers"), mapping(word(scenario.Roots), s.roots.node()))
	}
	return mapping(append(keys, word("steps"), steps)...), took
}

// draft is a recording as it stood at one moment.
type draft struct {
	journeys []*yaml.Node
	calls    int
	longest  time.Duration
	flags    map[string]string
	warnings []string
}

func (r *Recording) draft() draft {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scrubAgain()
	d := draft{flags: maps.Clone(r.flags), warnings: slices.Clone(r.warnings)}
	for _, s := range r.sessions {
		if len(s.calls) > 0 {
			journey, took := s.journey(fmt.Sprint("session-", len(d.journeys)+1))
			d.journeys, d.calls, d.longest = append(d.journeys, journey), d.calls+len(s.calls), max(d.longest, took)
		}
	}
	return d
}

const caution = "The file holds the arguments of real calls: read it before you share it. A replay repeats every call, writes too, for each agent."

// text puts the journeys below the keys that choose the server.
func (d draft) text(server []byte) ([]byte, error) {
	var out bytes.Buffer
	for _, line := range slices.Concat([]string{"Recorded by mcpquake.", caution}, d.warnings) {
		out.WriteString("# " + strings.ReplaceAll(wordwrap.WrapString(line, 76), "\n", "\n# ") + "\n")
	}
	out.Write(server)
	out.WriteString("\n# concurrency: 100   # agents at once\n# rate: 5            # or new agents a second\n")
	if d.longest > scenario.Grace/2 {
		fmt.Fprintf(&out, "duration: %s   # long enough for a whole journey\n", (2 * d.longest).Round(time.Second))
	}
	out.WriteString("\n# A value that the host made up is the same for every agent. Where it must differ,\n# write {{agent}} or {{id}} in it.\n")
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := encoder.Encode(mapping(word("journeys"), &yaml.Node{Kind: yaml.SequenceNode, Content: d.journeys}))
	return out.Bytes(), err
}
