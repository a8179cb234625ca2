// Package secret is the one way in which secrets are found and hidden. A value is secret
// if a word of its name says so, wherever it stands, or if it has a well-known shape.
// A Set also hides the values that it was given, under any name and in any usual spelling.
package secret

import (
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	// Mask stands where a secret was.
	Mask = "[redacted]"
	// stem is how much of a secret must appear to be recognised, so that one cut short is still hidden.
	stem = 8
	// shortest is the length under which a value is too likely to be an ordinary word or number.
	shortest = 5
	// kept bounds the set over days of rotations; older tokens are long out of use.
	kept = 1 << 16
)

// Set is safe for concurrent use, and its zero value is empty.
type Set struct {
	mu sync.RWMutex
	// byStem holds the spellings by their start, which is all of a short one.
	byStem map[string][]string
	known  map[string]bool
	// passing holds, oldest first, those that came after the first Add.
	passing []string
}

// NewSet holds the values for good.
func NewSet(values ...string) *Set {
	s := new(Set)
	s.Add(values...)
	return s
}

// Add remembers values to hide. Those of the first call are never let go.
func (s *Set) Add(values ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first := s.known == nil
	if first {
		s.byStem, s.known = map[string][]string{}, map[string]bool{}
	}
	for _, value := range values {
		for _, form := range spellings(value) {
			if s.known[form] {
				continue
			}
			s.known[form] = true
			s.byStem[stemOf(form)] = append(s.byStem[stemOf(form)], form)
			if !first {
				s.passing = append(s.passing, form)
			}
		}
	}
	for ; len(s.passing) > kept; s.passing = s.passing[1:] {
		s.forget(s.passing[0])
	}
}

func stemOf(value string) string { return value[:min(len(value), stem)] }

func (s *Set) forget(value string) {
	delete(s.known, value)
	alike := s.byStem[stemOf(value)]
	if len(alike) == 1 {
		delete(s.byStem, stemOf(value))
		return
	}
	// The oldest is near the front, so this costs little.
	alike[slices.Index(alike, value)] = alike[0]
	s.byStem[stemOf(value)] = alike[1:]
}

// spellings gives the forms that a value takes in a URL, a shell's quotes, JSON, and JSON that is quoted again.
// Each line of a key counts too, since a log may put something between them.
func spellings(value string) []string {
	value = strings.TrimSpace(value)
	value = strings.TrimSpace(value[schemeOf(value):])
	if len(value) < shortest {
		return nil
	}
	forms := []string{value}
	if url.QueryEscape(value) == value {
		return forms
	}
	forms = append(forms, url.QueryEscape(value), url.PathEscape(value), strings.ReplaceAll(url.QueryEscape(value), "+", "%20"),
		strings.ReplaceAll(value, "'", `'\''`), strings.Join(strings.Fields(value), " "))
	inner := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	escaped, _ := json.Marshal(value) // A string always encodes.
	for _, once := range []string{inner(strconv.Quote(value)), inner(strconv.QuoteToASCII(value)), inner(string(escaped))} {
		forms = append(forms, once, inner(strconv.Quote(once)), strings.ReplaceAll(once, "/", `\/`))
	}
	for line := range strings.Lines(strings.ReplaceAll(value, `\n`, "\n")) {
		if line = strings.TrimSpace(line); len(line) >= stem && !strings.HasPrefix(line, "-----") {
			forms = append(forms, line)
		}
	}
	return slices.DeleteFunc(forms, func(form string) bool { return len(form) < shortest })
}

// Scrub masks each secret in text, and the start of one at its end. Scrub before you cut.
func (s *Set) Scrub(text string) string {
	return s.Replace(text, func(string) string { return Mask })
}

// Replace is Scrub with a mask of the caller's choosing.
func (s *Set) Replace(text string, mask func(secret string) string) string {
	return replace(text, append(s.locate(text), find(text)...), mask)
}

// ReplaceWords is Replace for the words of a command, before any quoting.
func (s *Set) ReplaceWords(words []string, mask func(secret string) string) (masked []string) {
	previous := ""
	for _, word := range words {
		masked = append(masked, replace(word, append(s.locate(word), inWord(previous, word)...), mask))
		previous = word
	}
	return masked
}

func replace(text string, spans []span, mask func(string) string) string {
	if len(spans) == 0 {
		return text
	}
	var out strings.Builder
	done := 0
	for _, s := range joined(spans) {
		out.WriteString(text[done:s.from] + mask(text[s.from:s.to]))
		done = s.to
	}
	return out.String() + text[done:]
}

// locate finds the values that the set holds.
func (s *Set) locate(text string) []span {
	return append(s.locatePlain(text), s.locateEncoded(text)...)
}

func (s *Set) locatePlain(text string) (found []span) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for at := 0; len(s.known) > 0 && at+shortest <= len(text); at++ {
		if n := s.match(text[at:]); n > 0 {
			found = append(found, span{at, at + n})
			at += n - 1
		}
	}
	return found
}

// match returns the length of the secret that text starts with, or 0.
func (s *Set) match(text string) (longest int) {
	for n := shortest; n < stem && n <= len(text); n++ {
		if s.known[text[:n]] {
			longest = n
		}
	}
	if len(text) < stem {
		return longest
	}
	for _, value := range s.byStem[text[:stem]] {
		n := stem
		for n < min(len(value), len(text)) && value[n] == text[n] {
			n++
		}
		if rest := text[n:]; n == len(value) || rest == "" || n >= 2*stem || strings.HasPrefix(rest, "…") {
			longest = max(longest, n)
		}
	}
	return longest
}
