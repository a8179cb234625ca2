package wire

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestEventsAreTheSameHoweverTheStreamIsCut(t *testing.T) {
	long := strings.Repeat("x", 5000)
	stream := "\uFEFFdata: a\n\n: comment\n\nevent: endpoint\ndata:b\ndata:  c\nid: 1\n\nid: 2\nretry: 7\ndata\n\n" +
		"data: " + long + "\n\nid: 3\ndata: cut short\n"
	want := []string{"|a|", "endpoint|b\n c|1", "|" + long + "|2"}
	for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
		for _, cut := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
			var e events
			var got []string
			for e.open(cut(strings.NewReader(strings.ReplaceAll(stream, "\n", lineEnd))), len(long)); e.next() == nil; {
				got = append(got, fmt.Sprintf("%s|%s|%s", e.name, e.data, e.lastID))
			}
			if !slices.Equal(got, want) || string(e.lastID) != "2" || e.retry.Milliseconds() != 7 {
				t.Errorf("line end %q: got %.40q, last id %s, retry %v", lineEnd, got, e.lastID, e.retry)
			}
		}
	}
}

func TestEventOverTheLimit(t *testing.T) {
	for _, stream := range []string{"data: 12345678901\n\n", "data: 123456\ndata: 123456\n\n", strings.Repeat("x", 100)} {
		var e events
		if e.open(strings.NewReader(stream), 10); !errors.Is(e.next(), ErrTooLarge) {
			t.Errorf("%q was not refused", stream)
		}
	}
}
