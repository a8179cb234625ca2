package tap

import (
	"bufio"
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func eventsOf(r io.Reader) (whole []byte, data []string) {
	events := bufio.NewScanner(r)
	events.Buffer(nil, largest)
	events.Split(splitEvents)
	for events.Scan() {
		raw := events.Bytes()
		if d := parseEvent(raw).data; d != nil {
			data = append(data, string(d))
		}
		whole = append(whole, raw...)
	}
	return whole, data
}

func TestEventsSplitOnEveryLineEnding(t *testing.T) {
	for _, ending := range []string{"\n", "\r\n", "\r"} {
		stream := strings.ReplaceAll(": hello\n\nid: 1\ndata:\n\nevent: message\ndata: {\"a\":\ndata:1}\n\n", "\n", ending)
		_, data := eventsOf(iotest.OneByteReader(strings.NewReader(stream)))
		if want := []string{"", "{\"a\":\n1}"}; !slices.Equal(data, want) {
			t.Errorf("ending %q: got %q, want %q", ending, data, want)
		}
	}
}

// The tap passes on exactly the bytes that it read, and reads the same events however they arrive.
func FuzzEvents(f *testing.F) {
	for _, seed := range []string{"data: a\n\n", "data: a\r\n\r\ndata: b\r\r", "data\n\n\n\n:", "data: a\ndata: b\r", "\r\n\r"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		whole, data := eventsOf(bytes.NewReader(stream))
		_, trickled := eventsOf(iotest.OneByteReader(bytes.NewReader(stream)))
		if !bytes.Equal(whole, stream) || !slices.Equal(data, trickled) {
			t.Errorf("%q became %q; events %q at once, %q byte by byte", stream, whole, data, trickled)
		}
	})
}

func FuzzLines(f *testing.F) {
	for _, seed := range []string{"{}\n", "a\r\nb", "\n\n", `[{"id":1},{"id":"2","method":"m"}]` + "\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		var whole []byte
		for lines := scanLines(iotest.HalfReader(bytes.NewReader(stream))); lines.Scan(); {
			whole = append(whole, lines.Bytes()...)
			messages(lines.Bytes(), func(message []byte) { replyID(message) })
		}
		if !bytes.Equal(whole, stream) {
			t.Errorf("%q became %q", stream, whole)
		}
	})
}
