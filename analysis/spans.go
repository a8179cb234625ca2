package analysis

import (
	"slices"
	"time"
)

// spans is a set of recent stretches of time.
type spans struct {
	closed []span
	// depth counts the stretches that began at openSince and have not ended.
	depth     int
	openSince time.Duration
}

type span struct{ from, to time.Duration }

const (
	spansKept = 256
	// Instants this close together are one stretch.
	spanGap = 20 * time.Millisecond
)

func (s *spans) add(from, to time.Duration) {
	for n := len(s.closed); n > 0 && from <= s.closed[n-1].to+spanGap; n-- {
		from, to = min(from, s.closed[n-1].from), max(to, s.closed[n-1].to)
		s.closed = s.closed[:n-1]
	}
	s.closed = append(s.closed[max(0, len(s.closed)+1-spansKept):], span{from, to})
}

func (s *spans) addIf(condition bool, at time.Duration) {
	if condition {
		s.add(at, at)
	}
}

func (s *spans) openIf(condition bool, at time.Duration) {
	if !condition {
		return
	}
	if s.depth++; s.depth == 1 {
		s.openSince = at
	}
}

func (s *spans) closeIf(condition bool, at time.Duration) {
	if !condition {
		return
	}
	if s.depth--; s.depth == 0 {
		s.add(s.openSince, at)
	}
}

// within is how much of [from, to] the closed stretches cover.
func (s *spans) within(from, to time.Duration) (total time.Duration) {
	for _, c := range s.closed {
		total += max(0, min(c.to, to)-max(c.from, from))
	}
	return total
}

func (s *spans) overlaps(from, to time.Duration) bool {
	return s.depth > 0 && s.openSince <= to ||
		slices.ContainsFunc(s.closed, func(c span) bool { return c.from <= to && from <= c.to })
}
