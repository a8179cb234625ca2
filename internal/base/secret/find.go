package secret

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// span is where a secret stands in a text.
type span struct{ from, to int }

// find locates the secrets that a name or a shape gives away.
func find(text string) []span {
	if start := strings.TrimSpace(text); (strings.HasPrefix(start, "{") || strings.HasPrefix(start, "[")) && json.Valid([]byte(text)) {
		return inJSON(gjson.Parse(text), "")
	}
	return inProse(text)
}

func inJSON(v gjson.Result, name string) (found []span) {
	if v.Type == gjson.String {
		if InMember(name, v.Str) {
			return []span{{v.Index + 1 + schemeOf(v.Str), v.Index + len(v.Raw) - 1}}
		}
		return shifted(inProse(v.Raw[1:len(v.Raw)-1]), v.Index+1)
	}
	if v.Type == gjson.JSON {
		v.ForEach(func(key, member gjson.Result) bool {
			found = append(found, inJSON(member, NameOf(v, name, key))...)
			return true
		})
	}
	return found
}

// NameOf gives the name to judge a member by, given the object or list that holds it and the name of that.
func NameOf(holder gjson.Result, holderName string, key gjson.Result) string {
	if !holder.IsObject() {
		return holderName
	}
	name := key.Str
	// Lists of headers, variables and form fields have {"name": "Password", "value": …}.
	if strings.EqualFold(name, "value") {
		name = cmp.Or(holder.Get("name").Str, holder.Get("Name").Str, holder.Get("key").Str, name)
	}
	if !Named(name) && Named(holderName) {
		return holderName + " " + name
	}
	return name
}

func shifted(spans []span, by int) []span {
	for i := range spans {
		spans[i].from += by
		spans[i].to += by
	}
	return spans
}

// inProse reads any text, which may hold commands, URLs, connection strings and pieces of JSON.
func inProse(text string) (found []span) {
	for at := 0; at < len(text); {
		end := at
		for end < len(text) && inName(text[end]) {
			end++
		}
		next := end + 1
		if end > at {
			if s := secretAt(text, at, end); s.to > s.from {
				found, next = append(found, s), s.to
			}
		}
		at = next
	}
	return found
}

func inName(c byte) bool {
	return c == '_' || c == '-' || c == '.' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

var (
	// shape matches a JWT and the keys of well-known issuers. Ordinary names begin with sk- too, but have no such long word.
	shape = text.Pattern(`^(?:[sr]k[-_][\w-]*[[:alnum:]]{16}[\w-]*|(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-)[\w-]{16,}|AKIA[A-Z0-9]{16}\b|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)`)
	// privateKey also takes one that was cut short.
	privateKey = text.Pattern(`^(?s:-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|$))`)
	userInfo   = text.Pattern(`^://(?:[^\s/:@"']*:([^\s/"']+)|([\w-]{16,}))@`)
	bearer     = text.Pattern(`^ ([\w.~+/-]{11,}[\w~+/-]=*)`)
	separator  = text.Pattern(`^(\\*["'])?(?: ?(=>|[=:]) *| +)`)
)

// secretAt returns the secret that the word text[at:end] is, or introduces.
func secretAt(text string, at, end int) span {
	word, rest := text[at:end], text[end:]
	switch {
	case word == "-----BEGIN":
		return span{at, at + len(privateKey().FindString(text[at:]))}
	case len(word) >= 19 && shape().MatchString(word):
		return span{at, at + len(shape().FindString(word))}
	case strings.HasPrefix(rest, "://"):
		if m := userInfo().FindStringSubmatch(rest); m != nil && !reference().MatchString(m[1]) {
			to := end + len(m[0]) - len("@")
			return span{to - len(m[1]+m[2]), to}
		}
	case word == "Bearer":
		if m := bearer().FindStringSubmatch(rest); m != nil && hasDigit(m[1]) {
			return span{end + 1, end + len(m[0])}
		}
	case rest != "" && (word[0] == '-' || strings.IndexByte(`=:"'\`, rest[0]) >= 0 || strings.HasPrefix(rest, " =")):
		// Of auth.js:12, only the last part is a name.
		if name := word[strings.LastIndexByte(word, '.')+1:]; Named(name) {
			return valueOf(name, text[:at], text, end)
		}
	}
	return span{}
}

// valueOf returns what follows a secret's name, which comes after before and ends at end.
func valueOf(name, before, text string, end int) span {
	m := separator().FindStringSubmatch(text[end:])
	if m == nil || m[2] == "" && name[0] != '-' {
		return span{}
	}
	from, quotedName, colon := end+len(m[0]), m[1] != "", m[2] == ":"
	if from > end+1 && m[2] == "=" && text[end] == '=' {
		return span{} // It is empty, and this is the next word.
	}
	rest := text[from:]
	if start, length := quoted(rest); start > 0 {
		value := rest[start : start+length]
		if colon && !InMember(name, value) || !possible(value) {
			return span{}
		}
		return span{from + start + schemeOf(value), from + start + length}
	}
	ends, scheme := " \t\r\n\"';", schemeOf(rest)
	opener := before[max(len(before)-1, 0):]
	switch {
	case colon && quotedName:
		return span{} // Only strings are secrets.
	case colon && (opener == `'` || opener == `"` || strings.HasSuffix(strings.ToLower(name), "cookie")):
		ends = "\r\n\"'"
	case opener == "?" || opener == "&":
		ends += "&#"
	case opener == ";":
		ends = "\r\n\"';"
	}
	from, rest = from+scheme, rest[scheme:]
	if i := strings.IndexAny(rest, ends); i >= 0 {
		rest = rest[:i]
	}
	rest, _, _ = strings.Cut(rest, `\n`)
	value := strings.TrimRight(rest, `\,.) `)
	// In a sentence, "invalid token: expired" gives a reason.
	sentence := colon && scheme == 0 && len(value) < 20 && !strings.Contains(value, "=") && (!hasDigit(value) || len(value) < 6 || strings.Contains(value, " "))
	if sentence || colon && !InMember(name, value) || !possible(value) || m[2] == "" && isFlag(value) {
		return span{}
	}
	return span{from, from + len(value)}
}

// quoted returns where the string that s begins with starts, and its length. Its quotes may
// be escaped, as in JSON inside JSON. One that was cut short runs to the end of its line.
func quoted(s string) (start, length int) {
	escapes := len(s) - len(strings.TrimLeft(s, `\`))
	if escapes == len(s) || s[escapes] != '"' && s[escapes] != '\'' {
		return 0, 0
	}
	start = escapes + 1
	for i, run := start, 0; i < len(s); i++ {
		switch {
		case s[i] == s[escapes] && run%(2*start) == escapes:
			return start, i - escapes - start
		case s[i] == '\\':
			run++
		default:
			run = 0
		}
	}
	line, _, _ := strings.Cut(s[start:], "\n")
	return start, len(line)
}

func isFlag(word string) bool {
	return strings.HasPrefix(word, "--") || len(word) == 2 && word[0] == '-'
}

var assignment = text.Pattern(`^([\w.-]+)(?:=|: ?)`)

// inWord locates the secrets in one word of a command. There a value runs to the end of its word.
func inWord(previous, word string) []span {
	found := find(word)
	isScript := previous == "-c" || previous == "-e" || previous == "-lc"
	if strings.HasPrefix(previous, "-") && !strings.ContainsAny(previous, "= ") && !isFlag(word) && InVariable(previous, word) {
		found = append(found, span{schemeOf(word), len(word)})
	} else if m := assignment().FindStringSubmatch(word); m != nil && !isScript && !strings.HasPrefix(word[len(m[0]):], "//") {
		if value := word[len(m[0]):]; InVariable(m[1], value) {
			found = append(found, span{len(m[0]) + schemeOf(value), len(word)})
		}
	}
	return found
}

// joined sorts spans, and makes one of those that overlap.
func joined(spans []span) (all []span) {
	slices.SortFunc(spans, func(a, b span) int { return a.from - b.from })
	for _, s := range spans {
		if last := len(all) - 1; last >= 0 && s.from < all[last].to {
			all[last].to = max(all[last].to, s.to)
		} else {
			all = append(all, s)
		}
	}
	return all
}
