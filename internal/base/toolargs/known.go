package toolargs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/secret"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/toolschema"
)

// An ID is a value in a reply that names something. Nothing else passes from one tool to another.
type ID struct {
	Value any
	// Tool gave it, at Path in its content. Path is empty if no path leads to it.
	Tool, Path string

	// kind is a word such as id or name, or empty for an item of a plain list. nouns say of what, with spaces between.
	kind, nouns string
	// ours is true if one of our writes created it.
	ours bool
}

// Known has the ids of earlier replies. A nil one has none.
type Known struct {
	ids  []ID
	seen map[string]bool
}

const (
	fileKind, folderKind = "file", "folder"
	// maxRows is how many items of a list are kept, and maxIDs how many ids of a reply.
	maxRows, maxIDs = 3, 200
)

var (
	// strongKinds name a record wherever they stand, and weakKinds only beside its noun.
	strongKinds = toolschema.NewVocabulary("id uuid guid uid iid sku slug ref sha handle isbn pk")
	weakKinds   = toolschema.NewVocabulary("name key number no code uri username login namespace symbol identifier")
	fillerWords = toolschema.NewVocabulary("all by of for the a an to with add create new make insert update set put save open take data result item entry row value text content")
	idShaped    = text.Pattern(`^[\pL\d_/@#][\pL\d_./:@#+= -]{0,119}$`)
)

// Learn keeps the ids in a reply to a call with these arguments, and returns them.
func (k *Known) Learn(tool toolschema.Tool, args Args, reply content.Content) []ID {
	if k.seen == nil {
		k.seen = map[string]bool{}
	}
	found := IDsIn(tool, args, reply)
	for i, id := range found {
		value := fmt.Sprint(id.Value)
		found[i].ours = !tool.ReadOnly && created(tool, id) && !k.seen[id.nouns+"\x00"+value]
		k.seen[id.nouns+"\x00"+value] = true
	}
	k.ids = append(k.ids, found...)
	return found
}

// Keep adds ids that are known from elsewhere.
func (k *Known) Keep(ids []ID) { k.ids = append(k.ids, ids...) }

// Kinship counts the nouns that two tools' names share.
func Kinship(one, other string) int {
	nouns := nounsOf(other)
	return len(slices.DeleteFunc(nounsOf(one), func(noun string) bool { return !slices.Contains(nouns, noun) }))
}

var creating = toolschema.NewVocabulary("create add new insert make open start begin post submit register place book save store")

// created is true of the id of the record that a tool has just made, and of no other that its reply mentions.
func created(tool toolschema.Tool, id ID) bool {
	if !creating.In(tool.Name) || !strongKinds.Has(id.kind) && id.kind != "number" {
		return false
	}
	where, _, inProse := strings.Cut(id.Path, `@after:`)
	if inProse {
		return id.nouns == strings.Join(nounsOf(tool.Name), " ")
	}
	own := nounsOf(tool.Name)
	if strings.ContainsAny(where, "0123456789") {
		return false
	}
	// The last noun is what add_ticket_comment makes.
	return !slices.ContainsFunc(nounsOf(where), func(noun string) bool { return len(own) == 0 || noun != own[len(own)-1] })
}

// IDsIn finds the ids in a reply.
func IDsIn(tool toolschema.Tool, args Args, reply content.Content) []ID {
	if secret.Named(tool.Name) {
		return nil
	}
	h := &harvest{tool: tool, args: args}
	h.walk(gjson.Parse(reply.JSON), "", "", "")
	return h.ids
}

type harvest struct {
	tool toolschema.Tool
	args Args
	ids  []ID
}

// walk is given the value's key, and that of the object or list around it.
func (h *harvest) walk(value gjson.Result, at, key, outer string) {
	below := func(step string) string { return strings.TrimPrefix(at+"."+gjson.Escape(step), ".") }
	switch {
	case len(h.ids) >= maxIDs || strings.Count(at, ".") > maxDepth || isSecret(key, value):
	case value.IsObject():
		value.ForEach(func(name, member gjson.Result) bool {
			h.walk(member, below(name.Str), name.Str, key)
			return true
		})
	case value.IsArray():
		row := 0
		value.ForEach(func(_, item gjson.Result) bool {
			if item.Type == gjson.JSON {
				h.walk(item, below(strconv.Itoa(row)), key, outer)
			} else {
				h.scalar(item, below(strconv.Itoa(row)), key, outer, true)
			}
			row++
			return row < maxRows
		})
	case value.Type == gjson.String && !strings.Contains(at, ".") && len(nounsOf(key)) == 0 && kindOf(key) == "":
		// This is the reply's own text, which servers wrap under such keys as result.
		if inner := gjson.Parse(value.Str); inner.Type == gjson.JSON && gjson.Valid(value.Str) {
			h.walk(inner, strings.TrimPrefix(at+".@fromstr", "."), "", "")
		} else {
			h.prose(value.Str[:min(len(value.Str), 20_000)], at)
		}
	default:
		h.scalar(value, at, key, outer, false)
	}
}

func isSecret(key string, value gjson.Result) bool {
	if value.Type == gjson.String {
		return secret.InMember(key, value.Str)
	}
	return key != "keys" && secret.Named(key)
}

func (h *harvest) scalar(value gjson.Result, at, key, outer string, listed bool) {
	kind := kindOf(key)
	switch {
	case value.Type == gjson.String && (listed || IsPath(key, "", anything())) && absolute().MatchString(value.Str):
		h.path(value.Str, at)
	case kind == "" && !listed || isSecret(key, value) || len(secret.In(value.Str)) > 0:
	case value.Type == gjson.Number:
		h.add(json.Number(value.Raw), at, kind, key, outer)
	case value.Type == gjson.String && idShaped().MatchString(value.Str) && (kind == "name" || !strings.Contains(value.Str, " ")):
		h.add(value.Str, at, kind, key, outer)
	}
}

// add takes the nouns from the first of the names that has any, or else from the tool's.
func (h *harvest) add(value any, at, kind string, names ...string) {
	var nouns []string
	for _, name := range append(names, h.tool.Name) {
		if nouns == nil {
			nouns = nounsOf(name)
		}
	}
	if len(h.ids) < maxIDs {
		h.ids = append(h.ids, ID{Value: value, Tool: h.tool.Name, Path: at, kind: kind, nouns: strings.Join(nouns, " ")})
	}
}

func (h *harvest) path(name, at string) {
	kind := folderKind
	if fileName().MatchString(path.Base(name)) && !folderWords.In(h.tool.Name) {
		kind = fileKind
	}
	if !strings.HasPrefix(path.Base(name), ".") {
		h.add(name, at, kind)
	}
}

var (
	absolute = text.Pattern(`^(/|[A-Za-z]:\\)[^\n]*$`)
	fileName = text.Pattern(`^\w[\w.-]*\.[a-zA-Z]\w{0,4}$`)
	// labelled matches "id: 7", "ticket_id=7", "[ref=e2]" and "Order ID is A-7".
	labelled = text.Pattern(`(?i)\b([a-z_]*(?:id|ref|sku|slug|key|number|name))("?(?: is |\s*[:=]\s*| )["'#]?)([\w][\w-]*(?:\.[\w-]+)*)`)
	numbered = text.Pattern(`(?i)(\b(?:created|added|opened|saved) (?:\w+ )?#?|#)([\w-]*\d[\w-]*)`)
	lineHead = text.Pattern(`^\s*(?:[-*•]\s+)?([\w][\w.-]*)\s*(?:$|[:|(\t]|- )`)
)

// prose finds the ids in text that is no JSON.
func (h *harvest) prose(text, at string) {
	after := func(lead, value string) string {
		if content.After(text, lead) != value {
			return ""
		}
		return strings.TrimPrefix(at+".@after:", ".") + string(content.Encode(lead))
	}
	for _, m := range labelled().FindAllStringSubmatch(text, 4*maxRows) {
		plausible := strings.ContainsAny(m[2], ":=") || strings.ContainsAny(m[3], "0123456789")
		if kind := cmp.Or(kindOf(m[1]), kindOf(m[1][len(m[1])-2:])); kind != "" && plausible && !secret.Named(m[1]) {
			h.add(m[3], after(m[1]+m[2], m[3]), kind, m[1])
		}
	}
	for _, m := range numbered().FindAllStringSubmatch(text, maxRows) {
		h.add(m[2], after(m[1], m[2]), "id")
	}
	rows, files := 0, 0
	folders := slices.DeleteFunc(h.args.Borrowed(), func(id ID) bool { return id.kind != folderKind })
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		words := strings.Fields(line)
		name := slices.IndexFunc(words, fileName().MatchString)
		head := lineHead().FindStringSubmatch(line)
		switch {
		case rows >= maxRows && files >= maxRows:
			return
		case absolute().MatchString(line):
			h.path(line, "")
			files++
		case name >= 0 && len(words) <= 4 && len(folders) > 0 && files < maxRows && !secret.Named(words[name]):
			h.add(path.Join(fmt.Sprint(folders[0].Value), words[name]), "", fileKind)
			files++
		case head != nil && rows < maxRows && slices.Contains(toolschema.Words(h.tool.Name), "list") && !strings.HasSuffix(line, ":"):
			h.add(head[1], "", "")
			rows++
		}
	}
}

// kindOf is the last word of a name, if that makes it an id.
func kindOf(name string) string {
	words := toolschema.Words(name)
	if len(words) == 0 {
		return ""
	}
	if last := singular(words[len(words)-1]); strongKinds.Has(last) || weakKinds.Has(last) {
		return last
	}
	return ""
}

// stem is the same for a noun and for what singular makes of its plural: movie and movies, cache and caches.
func stem(noun string) string {
	if head, found := strings.CutSuffix(noun, "ie"); found {
		return head + "y"
	}
	return strings.TrimSuffix(noun, "e")
}

func nounsOf(name string) (nouns []string) {
	for _, word := range toolschema.Words(name) {
		word = singular(word)
		if !strongKinds.Has(word) && !weakKinds.Has(word) && !toolschema.Reading.Has(word) && !fillerWords.Has(word) && word != "fromstr" {
			nouns = append(nouns, stem(word))
		}
	}
	return nouns
}

// fit says how likely an argument of a tool is to take the id: 0 for not at all.
func (id ID) fit(argument, tool string) (score int) {
	kind, wanted := kindOf(argument), nounsOf(argument)
	explicit := wanted != nil
	if !explicit && kind != "" {
		wanted = nounsOf(tool)
	}
	nouns := strings.Fields(id.nouns)
	// Tools share a prefix, so it is the last nouns that tell what they are about.
	same := len(wanted) > 0 && len(nouns) > 0 && (wanted[len(wanted)-1] == nouns[len(nouns)-1] || explicit && slices.Contains(nouns, wanted[len(wanted)-1]))
	switch {
	case id.kind == fileKind || id.kind == folderKind:
	case same && kind == id.kind:
		return 6
	case same && (kind == "" && id.kind == "name" || id.kind == ""):
		return 5
	case same && (kind == "" || strongKinds.Has(id.kind)):
		return 4
	case kind != "" && kind == id.kind && (!explicit || len(nouns) == 0):
		return 3
	case kind == id.kind && strongKinds.Has(kind):
		return 1
	}
	return 0
}

// borrowed lists the ids that an argument of that JSON type may take. A write gets only those that we created.
func (m *Maker) borrowed(at slot, jsonType string) (values []any) {
	if m.Known == nil {
		return nil
	}
	name, least := at.name, 1
	if kindOf(name) == "" && saysID().MatchString(at.about) {
		name += "_id"
	}
	if !m.Tool.ReadOnly {
		// One of another kind of record may be the number of a record that is not ours.
		least = 4
	}
	for score := 6; score >= least && len(values) < maxRows; score-- {
		for _, id := range m.Known.ids {
			if len(values) >= maxRows || !m.Tool.ReadOnly && !id.ours || id.fit(name, m.Tool.Name) != score {
				continue
			}
			if jsonType == "string" {
				id.Value = as(id.Value, "")
			} else {
				id.Value = as(id.Value, json.Number(""))
			}
			repeated := slices.ContainsFunc(values, func(other any) bool { return plain(other) == id.Value })
			if _, isText := id.Value.(string); isText == (jsonType == "string") && !repeated {
				values = append(values, id)
			}
		}
	}
	return values
}

// as gives a value the JSON type of like, if it can have it.
func as(value, like any) any {
	text := fmt.Sprint(value)
	if _, isNumber := like.(json.Number); isNumber && gjson.Valid(text) && gjson.Parse(text).Type == gjson.Number {
		return json.Number(text)
	}
	return text
}

var (
	saysID     = text.Pattern(`\b(ID|id|UUID|uuid|uid|[Ii]dentifier|ref|reference)\b`)
	quantities = toolschema.NewVocabulary("amount count quantity qty by delta n step increment limit price cost total value size width height length priority score rating " +
		"weight age year month day days hours minutes seconds ms duration timeout points cents level percent x y a b times")
)

// namesRecord reports whether an argument may pick one of the records that exist. Any whole number may, unless it is called a quantity.
func (m *Maker) namesRecord(at slot, s *jsonschema.Schema) bool {
	if slices.ContainsFunc(parts(s), func(part *jsonschema.Schema) bool { return part.Enum != nil || part.Const != nil }) {
		return false
	}
	if kindOf(at.name) != "" || saysID().MatchString(at.about) {
		return true
	}
	return (allows(s, "integer") || allows(s, "number")) && !quantities.In(at.name)
}

// paths has files first or folders first.
func (k *Known) paths(filesFirst bool) (values []any) {
	if k == nil {
		return nil
	}
	kinds := []string{folderKind, fileKind}
	if filesFirst {
		slices.Reverse(kinds)
	}
	for _, kind := range kinds {
		before := len(values)
		for _, id := range k.ids {
			if id.kind == kind && len(values) < before+2 && !slices.ContainsFunc(values, func(v any) bool { return plain(v) == id.Value }) {
				values = append(values, id)
			}
		}
	}
	return values
}
