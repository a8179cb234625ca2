package record

import (
	"bytes"
)

// maxMessage is the most that is held of one message.
const maxMessage = 16 << 20

// lines is a writer that hands on each whole line, without its ending.
type lines struct {
	each    func(line []byte)
	tooLong func()
	held    []byte
	// skipping is true within a line that is too long.
	skipping bool
}

func (l *lines) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		if !l.skipping && len(l.held)+len(piece) > maxMessage {
			l.held, l.skipping = nil, true
			l.tooLong()
		}
		if !l.skipping {
			l.held = append(l.held, piece...)
		}
		if piece[len(piece)-1] == '\n' {
			l.flush()
		}
	}
	return len(p), nil
}

// flush hands on a last line that has no ending.
func (l *lines) flush() {
	if len(l.held) > 0 {
		l.each(bytes.TrimRight(l.held, "\r\n"))
	}
	l.held, l.skipping = l.held[:0], false
}
