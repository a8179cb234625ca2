package record

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/secret"
	"github.com/mcpquake/mcpquake/internal/base/template"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
)

// These bound the memory that replies take.
const (
	maxKnown      = 200_000
	maxPerReply   = 2000
	maxValueBytes = 2048
)

// values is where a session's values came from, by their text.
type values struct {
	given map[string][]origin
	// sent holds the unusual ones that the host has sent, which a later reply can only repeat.
	sent map[string]bool
	// names are those under which something is saved.
	names map[string]bool
}

func newValues() values { return values{map[string][]origin{}, map[string]bool{}, map[string]bool{}} }

// origin is a place in a reply.
type origin struct {
	call *call
	path string
	// key is the member that holds the value or, in a text, the word before it.
	key    string
	number bool
}

// unusual is true of a value that two messages would not share by chance.
func unusual(value string) bool {
	return len(value) >= 12 || len(value) >= 5 && strings.ContainsAny(value, "0123456789")
}

var identifies = text.Pattern(`(?i:(^|[^a-z])(ids?|uuid|guid|key|ref|handle|token|cursor|uri|slug|number|no)$)|[a-z](Ids?|IDs?|Key|Ref|Handle|Token|Cursor|Uri|Number)$`)

// walk visits the strings and numbers of a value, until visit returns false.
func walk(v gjson.Result, path, key string, visit func(leaf gjson.Result, path, key string) bool) (more bool) {
	if v.Type != gjson.JSON {
		return v.Type != gjson.String && v.Type != gjson.Number || visit(v, path, key)
	}
	more = true
	v.ForEach(func(name, member gjson.Result) bool {
		if v.IsArray() {
			more = walk(member, below(path, name.String()), key, visit)
		} else {
			more = walk(member, below(path, gjson.Escape(name.Str)), name.Str, visit)
		}
		return more
	})
	return more
}

func below(path, part string) string {
	if path == "" {
		return part
	}
	return path + "." + part
}

func textOf(leaf gjson.Result) string { return cmp.Or(leaf.Str, strings.Trim(leaf.Raw, `"`)) }

// lead matches the word, without digits, that comes before a value in a text, and what stands between them.
var lead = text.Pattern(`(\pL+)[^\pL\d]{0,6}$`)

// learn notes the values that a reply brings into the session.
func (s *session) learn(c *call, said content.Content) {
	asked := map[string]bool{}
	walk(c.params, "", "", func(leaf gjson.Result, path, key string) bool {
		if identifies().MatchString(key) && !strings.HasPrefix(path, "_meta.") {
			asked[textOf(leaf)] = true
		}
		return true
	})
	room := min(maxPerReply, maxKnown-s.known)
	add := func(value string, o origin) {
		known := s.values.given[value]
		// The first reply to hold an unusual value made it. A later one, such as a list, has other agents' too.
		if len(value) > maxValueBytes || asked[value] || s.values.sent[value] || unusual(value) && known != nil || len(known) >= 20 {
			return
		}
		if unusual(value) || identifies().MatchString(o.key) {
			s.values.given[strings.Clone(value)] = append(known, o)
			room, s.known = room-1, s.known+1
		}
	}
	walk(said.At(""), "", "id", func(leaf gjson.Result, path, key string) bool {
		add(textOf(leaf), origin{c, cmp.Or(path, "."), strings.Clone(key), leaf.Type == gjson.Number})
		return room > 0
	})
	walk(said.At(""), "", "", func(leaf gjson.Result, path, _ string) bool {
		prose := leaf.Str[:min(len(leaf.Str), maxValueBytes)]
		for _, at := range content.Words(prose) {
			value := prose[at[0]:at[1]]
			if value == leaf.Str || !strings.ContainsAny(value, "0123456789") || room <= 0 {
				continue
			}
			o := origin{call: c, path: below(path, "@after:\"\""), key: "id"}
			if m := lead().FindStringSubmatch(prose[max(0, at[0]-40):at[0]]); m != nil && s.secrets.Scrub(m[1]) == m[1] {
				o.path, o.key = below(path, "@after:"+string(content.Encode(m[0]))), m[1]+" id"
			}
			if content.CheckPath(o.path) != nil || content.After(prose, gjson.Parse(o.path[strings.LastIndex(o.path, "@after:")+len("@after:"):]).Str) != value {
				o.path = ""
			}
			add(value, o)
		}
		return room > 0
	})
}

// source finds the reply that a call's value, under key, came from.
func (s *session) source(c *call, value, key string) (best origin, found bool) {
	if c == nil || !unusual(value) && !identifies().MatchString(key) {
		return best, false
	}
	// Of an order 1 and a customer 1, order_id means the first.
	subject := strings.ToLower(cmp.Or(strings.Trim(identifies().ReplaceAllString(key, ""), "_- "), c.name[strings.LastIndexAny(c.name, "_-")+1:]))
	fit := -1
	for _, o := range s.values.given[value] {
		score := 0
		if strings.Contains(strings.ToLower(o.call.name+" "+o.path+" "+o.key), subject) {
			score = 1
		}
		if score > fit && !o.call.ended.After(c.began) {
			best, fit = o, score
		}
	}
	if fit >= 0 && best.path == "" {
		s.warn("A value came from the text of a reply where no path reaches it, so every agent sends the recorded one.")
	}
	return best, fit >= 0 && best.path != ""
}

var notInName = text.Pattern(`[^\pL\d]+`)

// placeholder has the origin's step save the value, and returns what stands for it.
func (s *session) placeholder(o origin, key string) string {
	name, saved := o.call.saves[o.path]
	if !saved {
		stem := strings.Trim(notInName().ReplaceAllString(key, "_"), "_0123456789")
		if stem == "" || stem == scenario.CallID || stem == scenario.AgentID {
			stem = "saved_" + cmp.Or(stem, "value")
		}
		name = stem
		for n := 2; s.values.names[name]; n++ {
			name = fmt.Sprint(stem, "_", n)
		}
		o.call.saves[o.path], s.values.names[name] = name, true
	}
	return "{{" + name + "}}"
}

// node writes a value that the host sent in a call, which may be nil: with a placeholder
// for whatever came from an earlier reply, and without secrets. Those are judged by label, which is mostly its key.
func (s *session) node(c *call, v gjson.Result, key, label string) *yaml.Node {
	switch v.Type {
	case gjson.JSON:
		n := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
		if v.IsObject() {
			n.Kind = yaml.MappingNode
		}
		v.ForEach(func(name, member gjson.Result) bool {
			if v.IsObject() {
				n.Content = append(n.Content, word(template.Escape(s.withoutSecrets(name.Str))), s.node(c, member, name.Str, secret.NameOf(v, label, name)))
			} else {
				n.Content = append(n.Content, s.node(c, member, key, label))
			}
			return true
		})
		return n
	case gjson.String, gjson.Number:
		return s.leaf(c, v, key, secret.InMember(label, v.Str))
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: v.Raw}
}

func (s *session) leaf(c *call, v gjson.Result, key string, hidden bool) *yaml.Node {
	value, number := textOf(v), v.Type == gjson.Number
	if hidden {
		s.learnSecrets([]string{value})
	}
	if o, found := s.source(c, value, key); found {
		// A placeholder takes the type of what was saved.
		if convert := map[bool]string{true: "@fromstr", false: "@tostring"}[number]; number != o.number {
			o.path = below(strings.TrimPrefix(o.path, "."), convert)
		}
		return word(s.placeholder(o, key))
	}
	if hidden {
		s.warn(secretLeftOut)
		return word(secret.Mask)
	}
	s.noteSent(value)
	if number {
		return &yaml.Node{Kind: yaml.ScalarNode, Value: v.Raw}
	}
	var written strings.Builder
	s.learnSecrets(secret.In(value))
	// A reply may have repeated a secret of several words, and a save would then quote some of them.
	value = s.secrets.Replace(value, func(found string) string {
		if len(content.Words(found)) > 1 {
			s.warn(secretLeftOut)
			return secret.Mask
		}
		return found
	})
	from := 0
	for _, at := range content.Words(value) {
		part := value[at[0]:at[1]]
		// Only in a URI can a short number be taken for an id.
		if !strings.ContainsAny(part, "0123456789") || !unusual(part) && !strings.Contains(value, "://") {
			continue
		}
		if o, found := s.source(c, part, "id"); found && !strings.HasSuffix(value[:at[0]], "{") {
			written.WriteString(template.Escape(s.withoutSecrets(value[from:at[0]])) + s.placeholder(o, o.key))
			from = at[1]
		} else {
			s.noteSent(part)
		}
	}
	n := word(written.String() + template.Escape(s.withoutSecrets(value[from:])))
	s.texts = append(s.texts, n)
	return n
}

func (s *session) noteSent(value string) {
	if unusual(value) {
		s.values.sent[value] = true
	}
}
