package bare

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/mcpwire"
)

var errTooLarge = errors.New("the server's message is over 64 MiB")

// Stream is an open event stream. Its owner closes it.
type Stream struct {
	// Line, if set, is called whenever something arrives, comments too.
	Line func()

	session    *Session
	hangUp     context.CancelFunc
	response   *http.Response
	lastEvent  string
	retry      time.Duration
	overflowed bool
}

// Close hangs up.
func (st *Stream) Close() {
	st.hangUp()
	_ = st.response.Body.Close()
}

// Each gives f, or with nil the session's hook, each message until the stream ends, and then closes it.
func (st *Stream) Each(f func(gjson.Result)) error {
	defer st.Close()
	return st.read(func(e mcpwire.Event) {
		if e.IsMessage() {
			st.session.split(e.Data, func(h Heard) { st.session.hear(h, f) })
		}
	})
}

func (st *Stream) read(each func(mcpwire.Event)) error {
	content, err := st.content()
	events := mcpwire.EventWriter{Limit: largest, TooLong: func() { st.overflowed = true }, Each: func(e mcpwire.Event) {
		if e.ID != nil {
			st.lastEvent = string(e.ID)
		}
		if e.Retry > 0 {
			st.retry = e.Retry
		}
		each(e)
	}}
	for piece := make([]byte, 4<<10); err == nil; {
		var n int
		n, err = content.Read(piece)
		if n > 0 && st.Line != nil {
			st.Line()
		}
		_, _ = events.Write(piece[:n]) // it never fails
		if st.overflowed {
			return errTooLarge
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (st *Stream) content() (io.Reader, error) {
	if !strings.EqualFold(st.response.Header.Get("Content-Encoding"), "gzip") {
		return st.response.Body, nil
	}
	reader, err := gzip.NewReader(st.response.Body)
	if errors.Is(err, io.EOF) {
		return http.NoBody, nil
	}
	return reader, err
}
