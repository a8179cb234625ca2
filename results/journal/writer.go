package journal

import (
	"bufio"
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
	format = 1
	// maxFile is the size at which a journal is set aside as NAME.1, in place of the last.
	maxFile = 32 << 20
	// The fields that a subject words are cut, so that even when escaped they fit maxLine.
	maxText   = 128 << 10
	maxMethod = 4 << 10
	maxLine   = 1 << 20
)

// Writer saves events, one JSON object a line, in at most two files of 32 MiB.
// It is safe for several goroutines.
type Writer struct {
	path  string
	limit int64

	mu     sync.Mutex
	file   *os.File // nil once closed
	buffer *bufio.Writer
	size   int64
}

// Create opens the journal at path, to add to it.
func Create(path string) (*Writer, error) {
	w := &Writer{path: path, limit: maxFile}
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
	// Read takes a format line anywhere, so one is written whether or not the file is new.
	_, err = fmt.Fprintf(file, "{\"mcpquake_journal\":%d}\n", format)
	if err == nil {
		w.size, err = file.Seek(0, io.SeekEnd)
	}
	if err != nil {
		file.Close()
		return err
	}
	w.file, w.buffer = file, bufio.NewWriterSize(file, 64<<10)
	return nil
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
	w.size += int64(len(line))
	_, err = w.buffer.Write(line)
	return unsaved(err)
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
	return w.open()
}

// Flush hands what has been written to the OS, so that it survives SIGKILL.
func (w *Writer) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return unsaved(w.buffer.Flush())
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
	err := errors.Join(w.buffer.Flush(), w.file.Close())
	w.file = nil
	return err
}

func unsaved(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot save the journal: %w", err)
}
