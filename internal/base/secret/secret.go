// Package secret keeps tokens out of text that a server or a library wrote.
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
	mu     sync.RWMutex
	byStem map[string][]string
	order  []string
	short  []string
}

// Add remembers values to hide. Of "Bearer abc", the last word counts too.
func (s *Set) Add(values ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byStem == nil {
		s.byStem = map[string][]string{}
	}
	for _, value := range spellings(values) {
		switch {
		case len(value) >= stem:
			s.byStem[value[:stem]] = append(s.byStem[value[:stem]], value)
			s.order = append(s.order, value[:stem])
		case len(value) >= shortest && len(s.short) < kept:
			s.short = append(s.short, value)
		}
	}
	for ; len(s.order) > kept; s.order = s.order[1:] {
		if oldest := s.order[0]; len(s.byStem[oldest]) == 1 {
			delete(s.byStem, oldest)
		} else {
			s.byStem[oldest] = s.byStem[oldest][1:]
		}
	}
}

// spellings adds the forms that a value takes in a URL, in JSON, and in JSON that is quoted again.
func spellings(values []string) (all []string) {
	inner := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	for _, value := range values {
		value = strings.TrimSpace(value)
		value = value[strings.LastIndexByte(value, ' ')+1:]
		if len(value) < shortest {
			continue
		}
		escaped, _ := json.Marshal(value) // A string always encodes.
		forms := []string{value, url.QueryEscape(value)}
		for _, once := range []string{inner(strconv.Quote(value)), inner(string(escaped))} {
			forms = append(forms, once, inner(strconv.Quote(once)), strings.ReplaceAll(once, "/", `\/`))
		}
		slices.Sort(forms)
		all = append(all, slices.Compact(forms)...)
	}
	return all
}

// Scrub replaces each secret in text, and the start of one at its end.
func (s *Set) Scrub(text string) string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var out strings.Builder
	done := 0
	for at := 0; len(s.order) > 0 && at+stem <= len(text); at++ {
		if n := s.match(text[at:]); n > 0 {
			out.WriteString(text[done:at] + Mask)
			done = at + n
			at = done - 1
		}
	}
	if done > 0 {
		text = out.String() + text[done:]
	}
	for _, value := range s.short {
		text = strings.ReplaceAll(text, value, Mask)
	}
	return text
}

// match returns the length of the secret that text starts with, or 0.
func (s *Set) match(text string) (longest int) {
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
