package journal

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
)

const (
	// format is the version of the saved form that this build writes.
	format = 2
	// maxFile is the size at which a journal is set aside as NAME.1, in place of the last.
	maxFile = 32 << 20
	// Suffix ends the name of a journal in a folder of results, after its arm's.
	Suffix = ".journal.jsonl"
	// FullLimit is the size at which a full journal is set aside, and the rest is a sample.
	FullLimit = 1 << 30
	// The fields that a subject words are cut, so that even when escaped they fit maxLine.
	maxText   = 128 << 10
	maxMethod = 4 << 10
	maxLine   = 1 << 20
)

// Header is the first line of a journal's file.
type Header struct {
	Format int `json:"mcpquake_journal"`
	// Full is true if every event follows. Overflowed is true if that was asked for, and passed FullLimit.
	Full       bool `json:"full,omitempty"`
	Overflowed bool `json:"overflowed,omitempty"`
	// Setup is what the checks must know that no event says: an analysis.Setup. Format 1 has none.
	Setup json.RawMessage `json:"setup,omitempty"`
}

// Writer saves events, one JSON object a line, in at most two files of 32 MiB, unless the journal is full.
// It is safe for several goroutines.
type Writer struct {
	path  string
	limit int64

	mu     sync.Mutex
	file   *os.File // nil once closed
	buffer *bufio.Writer
	size   int64
	header Header
	// headed is true once this file has the header.
	headed bool
}

// Create opens the journal at path, to add to it.
func Create(path string) (*Writer, error) {
	w := &Writer{path: path, limit: maxFile, header: Header{Format: format}}
	if err := w.open(); err != nil {
		return nil, unsaved(err)
	}
	return w, nil
}

func (w *Writer) open() error {
	file, err := os.OpenFile(w.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	if w.size, err = file.Seek(0, io.SeekEnd); err != nil {
		file.Close()
		return err
	}
	w.file, w.buffer, w.headed = file, bufio.NewWriterSize(file, 64<<10), false
	return nil
}

// Begin gives the header its setup, and says whether every event will follow. It must come before any Write.
func (w *Writer) Begin(setup any, full bool) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.header.Full = full; full {
		w.limit = FullLimit
	}
	w.header.Setup, err = json.Marshal(setup)
	return unsaved(err)
}

// Full reports whether the journal still expects every event.
func (w *Writer) Full() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.header.Full
}

// head writes the header whether or not the file is new, as Read takes one anywhere.
func (w *Writer) head() error {
	if w.headed {
		return nil
	}
	w.headed = true
	line, err := json.Marshal(w.header)
	if err != nil {
		return err
	}
	return w.put(append(line, '\n'))
}

func (w *Writer) put(line []byte) error {
	w.size += int64(len(line))
	_, err := w.buffer.Write(line)
	return err
}

// Write adds an event. It reaches the disk by the next Flush or Close.
func (w *Writer) Write(e Event) error {
	e.Text, e.Method = cut(e.Text, maxText), cut(e.Method, maxMethod)
	line, err := json.Marshal(e)
	if err != nil {
		return unsaved(err)
	}
	line = append(line, '\n')

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.file == nil {
		return unsaved(os.ErrClosed)
	}
	if w.size+int64(len(line)) > w.limit {
		if err := w.rotate(); err != nil {
			return unsaved(err)
		}
	}
	return unsaved(cmp.Or(w.head(), w.put(line)))
}

func cut(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "…"
}

func (w *Writer) rotate() error {
	if err := w.close(); err != nil {
		return err
	}
	if err := os.Rename(w.path, w.path+".1"); err != nil {
		return err
	}
	if w.header.Full {
		w.header.Full, w.header.Overflowed, w.limit = false, true, min(w.limit, maxFile)
	}
	return w.open()
}

// Flush hands what has been written to the OS, so that it survives SIGKILL.
func (w *Writer) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return unsaved(cmp.Or(w.head(), w.buffer.Flush()))
}

// Close flushes the journal and closes it. A second Close does nothing.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return unsaved(w.close())
}

func (w *Writer) close() error {
	if w.file == nil {
		return nil
	}
	err := errors.Join(cmp.Or(w.head(), w.buffer.Flush()), w.file.Close())
	w.file = nil
	return err
}

func unsaved(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot save the journal: %w", err)
}
