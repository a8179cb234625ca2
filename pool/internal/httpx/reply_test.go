package httpx

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
)

const (
	ok      = "HTTP/1.1 200 OK\r\n"
	chunked = ok + "Transfer-Encoding: chunked\r\n\r\n"
)

var soundReplies = []string{
	ok + "Content-Length: 2\r\nX-Id:  a b \r\n\r\nhi",
	ok + "content-length: 0\r\nConnection: Keep-Alive, close\r\n\r\n",
	ok + "X-Id: " + strings.Repeat("x", 2048-len("X-Id: ")) + "\r\nContent-Length: 2\r\n\r\nhi",
	ok + "\r\nuntil the end",
	"HTTP/1.1 204\r\n\r\n",
	"HTTP/1.0 200 OK\nContent-Length: 2\n\nhi",
	"HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nhi",
	chunked + "2;note\r\nhi\r\nA\r\n0\r\n\r\n56789\r\n0\r\nTrailer: x\r\n\r\n",
	ok + "Content-Length: 1\r\nTransfer-Encoding: Chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
}

func readReply(in io.Reader) (*reply, string, error) {
	r := &reply{in: bufio.NewReaderSize(in, 2048)}
	if err := r.readHeader(); err != nil {
		return r, "", err
	}
	body, err := io.ReadAll(r)
	return r, string(body), err
}

func TestRepliesReadAsNetHTTPReadsThem(t *testing.T) {
	for _, raw := range soundReplies {
		want, err := http.ReadResponse(bufio.NewReader(strings.NewReader(raw)), nil)
		if err != nil {
			t.Fatal(err)
		}
		wantBody, _ := io.ReadAll(want.Body)
		for _, in := range []io.Reader{strings.NewReader(raw), iotest.OneByteReader(strings.NewReader(raw))} {
			r, body, err := readReply(in)
			if err != nil || body != string(wantBody) || r.status != want.StatusCode || r.closes != want.Close ||
				r.header("x-id") != want.Header.Get("X-Id") || r.in.Buffered() > 0 {
				t.Errorf("%.100q: status %d, closes %t, body %q, error %v", raw, r.status, r.closes, body, err)
			}
		}
		for cut := 0; cut < len(raw) && (want.ContentLength >= 0 || !want.Close); cut++ {
			if _, _, err := readReply(strings.NewReader(raw[:cut])); err == nil {
				t.Errorf("%q was taken for a whole response", raw[:cut])
			}
		}
	}
}

func TestMalformedRepliesAreRefused(t *testing.T) {
	for _, raw := range []string{
		"SSH-2.0-OpenSSH\r\n\r\n", "HTTP/1.1 20 OK\r\n\r\n", "\r\n", ok + "no colon\r\n\r\n", ok + "X-Id: a\rb\r\n\r\n",
		ok + "Content-Length: -1\r\n\r\n", ok + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nhi", ok + "Transfer-Encoding: br\r\n\r\n",
		ok + strings.Repeat("X-Id: padding\r\n", 5000) + "\r\n", strings.Repeat("HTTP/1.1 103 Early Hints\r\n\r\n", 9) + soundReplies[0],
		chunked + "g\r\n", chunked + "-1\r\n", chunked + "1\r\nhi\r\n0\r\n\r\n", chunked + "8000000000000000\r\n",
	} {
		if _, body, err := readReply(strings.NewReader(raw)); err == nil {
			t.Errorf("%.100q was read as %q", raw, body)
		}
	}
}

// FuzzReply looks for a response that both readers accept and read differently.
func FuzzReply(f *testing.F) {
	for _, raw := range soundReplies {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		r, body, err := readReply(strings.NewReader(raw))
		want, wantErr := http.ReadResponse(bufio.NewReader(strings.NewReader(raw)), nil)
		if err != nil || wantErr != nil || want.StatusCode < http.StatusOK || !want.ProtoAtLeast(1, 1) {
			return
		}
		if wantBody, err := io.ReadAll(want.Body); err == nil && (body != string(wantBody) || r.status != want.StatusCode) {
			t.Errorf("got %d %q, want %d %q", r.status, body, want.StatusCode, wantBody)
		}
	})
}
