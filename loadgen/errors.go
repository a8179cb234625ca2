package loadgen

import (
	"regexp"
	"strings"
	"sync"
)

const (
	maxErrorKinds = 50
	maxErrorBytes = 300
	otherErrors   = "(other errors)"
)

// numbered finds the words that hold a digit, with what precedes them if that marks a port or an id.
var numbered = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)([\w\]]:|#|\b(?:id|call|request|stream|session|user)"?[ :=]+"?)?([\w-]*\d(?:[\w-]*\w)?)`)
})

// meaningful matches the long numbers that tell errors apart: JSON-RPC codes, revisions, and names such as http2.
var meaningful = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(-32\d{3}|\d{4}-\d\d-\d\d|[a-zA-Z_]+-?\d{1,3}(_\w+)?)$`)
})

// group masks what differs between two cases of one error, and keeps short numbers such as a status.
func group(text string) string {
	if len(text) > maxErrorBytes {
		text = text[:maxErrorBytes] + "…"
	}
	var b strings.Builder
	from := 0
	for _, m := range numbered().FindAllStringSubmatchIndex(text, -1) {
		word, marked := text[m[4]:m[5]], m[2] >= 0
		if marked && word[0] != '-' || len(word) > 3 && !meaningful().MatchString(word) {
			b.WriteString(text[from:m[4]])
			b.WriteByte('*')
			from = m[5]
		}
	}
	b.WriteString(text[from:])
	return strings.ToValidUTF8(b.String(), "")
}

// SameError reports whether Totals.Errors would count the two texts as one.
func SameError(a, b string) bool { return a == b || group(a) == group(b) }

// wording remembers one error's group, since an outage repeats one text many times.
type wording struct{ text, group string }

func (s *shard) reason(err error) string {
	text := err.Error()
	last := s.lastError.Load()
	if last == nil || last.text != text {
		last = &wording{text, group(text)}
		s.lastError.Store(last)
	}
	return last.group
}

func countError(counts map[string]int64, reason string) {
	if _, known := counts[reason]; !known && len(counts) >= maxErrorKinds {
		reason = otherErrors
	}
	counts[reason]++
}
