package mcpwire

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
	events.Split(new(Splitter).Split)
	for events.Scan() {
		raw := events.Bytes()
		if d := ParseEvent(raw).Data; d != nil {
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

func TestWriterSkipsOnlyTheEventThatIsTooLong(t *testing.T) {
	var got []string
	w := &EventWriter{Limit: 20, Each: func(e Event) { got = append(got, string(e.Data)) }, TooLong: func() { got = append(got, "too long") }}
	stream := "data: a\n\ndata: " + strings.Repeat("b", 100) + "\ndata: c\n\ndata: d\n\ndata: unfinished\n"
	if _, err := io.Copy(w, iotest.OneByteReader(strings.NewReader(stream))); err != nil {
		t.Fatal(err)
	}
	if want := []string{"a", "too long", "d"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// A relay passes on exactly the bytes that it read, and reads the same events however they arrive.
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
