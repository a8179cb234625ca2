package tap

import "bytes"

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

// parseEvent returns an event's name and data.
func parseEvent(raw []byte) (name string, data []byte) {
	for len(raw) > 0 {
		var line []byte
		line, raw, _ = cutLine(raw)
		field, value, _ := bytes.Cut(line, []byte{':'})
		value = bytes.TrimPrefix(value, []byte{' '})
		switch {
		case string(field) == "event":
			name = string(value)
		case string(field) == "data" && data == nil:
			// The cap keeps a further line from being appended over raw.
			data = value[:len(value):len(value)]
		case string(field) == "data":
			data = append(append(data, '\n'), value...)
		}
	}
	return name, data
}
