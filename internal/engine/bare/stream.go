package bare

import (
	"bufio"
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Stream is an open event stream. Its owner closes it.
type Stream struct {
	// Line, if set, is called for every line, comments too.
	Line func()

	session   *Session
	hangUp    context.CancelFunc
	response  *http.Response
	lastEvent string
	retry     time.Duration
}

// Close hangs up.
func (st *Stream) Close() {
	st.hangUp()
	_ = st.response.Body.Close()
}

// Each gives f, or with nil the session's hook, each message until the stream ends, and then closes it.
func (st *Stream) Each(f func(gjson.Result)) error {
	defer st.Close()
	return st.read(func(_, data string) {
		if message := gjson.Parse(data); message.IsObject() {
			st.session.hear(message, f)
		}
	})
}

func (st *Stream) read(event func(name, data string)) error {
	content, err := st.content()
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(content)
	lines.Buffer(nil, largest)
	var name string
	var data []string
	for lines.Scan() {
		if st.Line != nil {
			st.Line()
		}
		line := strings.TrimPrefix(lines.Text(), "\uFEFF")
		field, value, _ := strings.Cut(line, ":")
		switch value = strings.TrimPrefix(value, " "); {
		case line == "":
			event(name, strings.Join(data, "\n"))
			name, data = "", nil
		case field == "event":
			name = value
		case field == "data":
			data = append(data, value)
		case field == "id":
			st.lastEvent = value
		case field == "retry":
			ms, _ := strconv.Atoi(value)
			st.retry = time.Duration(ms) * time.Millisecond
		}
	}
	return lines.Err()
}
