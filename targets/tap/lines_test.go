package tap

import (
	"bytes"
	"testing"
	"testing/iotest"

	"github.com/mcpquake/mcpquake/internal/mcpwire"
)

func FuzzLines(f *testing.F) {
	for _, seed := range []string{"{}\n", "a\r\nb", "\n\n", `[{"id":1},{"id":"2","method":"m"}]` + "\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		var whole []byte
		for lines := scanLines(iotest.HalfReader(bytes.NewReader(stream))); lines.Scan(); {
			whole = append(whole, lines.Bytes()...)
			mcpwire.Messages(lines.Bytes(), func(message []byte) { replyID(message) })
		}
		if !bytes.Equal(whole, stream) {
			t.Errorf("%q became %q", stream, whole)
		}
	})
}
