package tap

import (
	"bytes"
	"strconv"
	"time"
)

// splitEvents is a bufio.SplitFunc that yields each server-sent event with all
// its bytes, because the tap must pass on exactly what it read.
func splitEvents(data []byte, atEOF bool) (int, []byte, error) {
	for at := 0; at < len(data); {
		line, rest, ended := cutLine(data[at:])
		// A lone CR at the end may be half of a CRLF; that matters only if more of the event follows.
		if !ended || len(line) > 0 && len(rest) == 0 {
			break
		}
		at = len(data) - len(rest)
		if len(line) == 0 {
			return at, data[:at], nil
		}
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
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

// byteOrderMark may open a stream, and is no part of its first event.
var byteOrderMark = []byte("\uFEFF")

// event is a server-sent event. Its bytes are only borrowed.
type event struct {
	name     string
	data, id []byte
	retry    time.Duration
}

func parseEvent(raw []byte) (e event) {
	for len(raw) > 0 {
		var line []byte
		line, raw, _ = cutLine(raw)
		field, value, _ := bytes.Cut(line, []byte{':'})
		value = bytes.TrimPrefix(value, []byte{' '})
		switch {
		case string(field) == "event":
			e.name = string(value)
		case string(field) == "id":
			e.id = value
		case string(field) == "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 32); err == nil {
				e.retry = time.Duration(ms) * time.Millisecond
			}
		case string(field) == "data" && e.data == nil:
			// The cap keeps a further line from being appended over raw.
			e.data = value[:len(value):len(value)]
		case string(field) == "data":
			e.data = append(append(e.data, '\n'), value...)
		}
	}
	return e
}
