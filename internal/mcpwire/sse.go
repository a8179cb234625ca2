package mcpwire

import (
	"bytes"
	"strconv"
	"time"
)

// Event is a server-sent event. Its bytes are only borrowed.
type Event struct {
	Name     string
	Data, ID []byte
	Retry    time.Duration
}

// IsMessage reports whether the event is meant to carry JSON-RPC. Clients pass over those with other names.
func (e Event) IsMessage() bool { return (e.Name == "" || e.Name == "message") && len(e.Data) > 0 }

// ParseEvent reads an event that a Splitter has cut.
func ParseEvent(raw []byte) (e Event) {
	raw = bytes.TrimPrefix(raw, []byte("\uFEFF"))
	for len(raw) > 0 {
		var line []byte
		line, raw, _ = cutLine(raw)
		field, value, _ := bytes.Cut(line, []byte{':'})
		value = bytes.TrimPrefix(value, []byte{' '})
		switch {
		case string(field) == "event":
			e.Name = string(value)
		case string(field) == "id":
			e.ID = value
		case string(field) == "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 32); err == nil {
				e.Retry = time.Duration(ms) * time.Millisecond
			}
		case string(field) == "data" && e.Data == nil:
			// The cap keeps a further line from being appended over raw.
			e.Data = value[:len(value):len(value)]
		case string(field) == "data":
			e.Data = append(append(e.Data, '\n'), value...)
		}
	}
	return e
}

// cutLine splits at the first CR, LF or CRLF.
func cutLine(data []byte) (line, rest []byte, ended bool) {
	line, rest, ended = bytes.Cut(data, []byte{'\n'})
	switch cr := bytes.IndexByte(line, '\r'); {
	case cr < 0:
		return line, rest, ended
	case cr == len(line)-1:
		return line[:cr], rest, true
	default:
		return line[:cr], data[cr+1:], true
	}
}

// Splitter cuts one stream into events, each with all its bytes, so that a relay can pass on exactly what it read.
type Splitter struct {
	// searched is how much of the unfinished event has been looked at, so that a large one is searched once.
	searched        int
	inLine, afterCR bool
}

// Split is a bufio.SplitFunc. At the end of the stream it yields what is left, which no client takes for an event.
func (s *Splitter) Split(data []byte, atEOF bool) (int, []byte, error) {
	for s.searched < len(data) {
		lateHalf := s.afterCR && data[s.searched] == '\n'
		line, rest, ended := cutLine(data[s.searched:])
		s.searched = len(data) - len(rest)
		s.afterCR = data[s.searched-1] == '\r'
		blank := len(line) == 0 && !s.inLine
		s.inLine = !ended
		// The LF of a CRLF that ended the last event leaves at once, since a client may wait for it.
		if blank && (!lateHalf || s.searched == 1) {
			return s.take(data)
		}
	}
	if atEOF && len(data) > 0 {
		return s.take(data)
	}
	return 0, nil, nil
}

func (s *Splitter) take(data []byte) (int, []byte, error) {
	size := s.searched
	s.searched = 0
	return size, data[:size], nil
}

// EventWriter hands on each whole event of the stream that is written to it.
type EventWriter struct {
	Each func(Event)
	// TooLong is called in place of Each, as soon as an event is seen to be over Limit.
	TooLong func()
	Limit   int

	splitter Splitter
	held     []byte
	skipping bool
}

func (w *EventWriter) Write(p []byte) (int, error) {
	w.held = append(w.held, p...)
	for {
		size, raw, _ := w.splitter.Split(w.held, false)
		if size == 0 {
			break
		}
		if !w.skipping {
			w.Each(ParseEvent(raw))
		}
		w.held, w.skipping = w.held[size:], false
	}
	if len(w.held) > w.Limit {
		if !w.skipping {
			w.TooLong()
		}
		// One byte stays, so that what follows is not taken for the start of an event.
		w.held, w.splitter.searched, w.skipping = []byte{0}, 1, true
	}
	return len(p), nil
}
