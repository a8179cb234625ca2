package journal

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read yields a journal's events in order, and stops at the first error. A last
// line that was cut short, as by SIGKILL, is left out. Journals may be joined
// end to end.
func Read(r io.Reader) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		enough := errors.New("the caller has seen enough")
		err := Scan(r, func(Header) error { return nil }, func(e Event) error {
			if !yield(e, nil) {
				return enough
			}
			return nil
		})
		if err != nil && !errors.Is(err, enough) {
			yield(Event{}, err)
		}
	}
}

var errForeign = errors.New("not an mcpquake journal: it does not begin with a format line")

// Scan is Read for a caller that needs the headers too. An error from either function ends it.
func Scan(r io.Reader, onHeader func(Header) error, onEvent func(Event) error) error {
	lines := bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxLine)
	began := false
	var line struct {
		Header
		Event
	}
	for n, last := 1, false; !last; n++ {
		text, err := lines.ReadSlice('\n')
		last = errors.Is(err, io.EOF)
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			return fmt.Errorf("journal line %d is longer than the limit of %d MiB", n, maxLine>>20)
		case err != nil && !last:
			return fmt.Errorf("cannot read the journal: %w", err)
		case len(bytes.TrimSpace(text)) == 0:
			continue
		}
		line.Header, line.Event = Header{}, Event{}
		err = json.Unmarshal(text, &line)
		switch {
		case line.Format > format:
			return fmt.Errorf("the journal has format %d, and this mcpquake reads up to %d; use a newer mcpquake", line.Format, format)
		case !began && line.Format <= 0:
			return errForeign
		case err != nil && last && !json.Valid(text):
			return nil
		case err != nil:
			return fmt.Errorf("journal line %d is damaged: %w", n, err)
		case line.Format > 0:
			began, err = true, onHeader(line.Header)
		case line.Kind == "":
			return fmt.Errorf("journal line %d is damaged: the event has no kind", n)
		default:
			err = onEvent(line.Event)
		}
		if err != nil {
			return err
		}
	}
	if !began {
		return errForeign
	}
	return nil
}
