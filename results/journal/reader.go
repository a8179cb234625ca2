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
		if err := read(r, func(e Event) bool { return yield(e, nil) }); err != nil {
			yield(Event{}, err)
		}
	}
}

var errForeign = errors.New("not an mcpquake journal: it does not begin with a format line")

func read(r io.Reader, yield func(Event) bool) error {
	lines := bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxLine)
	began := false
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
		var line struct {
			Format int `json:"mcpquake_journal"`
			Event
		}
		err = json.Unmarshal(text, &line)
		switch {
		case line.Format > format:
			return fmt.Errorf("the journal has format %d, and this mcpquake reads up to %d; use a newer mcpquake", line.Format, format)
		case line.Format > 0:
			began = true
		case !began:
			return errForeign
		case last && !json.Valid(text):
			return nil
		case err != nil:
			return fmt.Errorf("journal line %d is damaged: %w", n, err)
		case line.Kind == "":
			return fmt.Errorf("journal line %d is damaged: the event has no kind", n)
		case !yield(line.Event):
			return nil
		}
	}
	if !began {
		return errForeign
	}
	return nil
}
