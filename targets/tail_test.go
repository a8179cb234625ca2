package targets

import (
	"fmt"
	"strings"
	"testing"
)

func TestATailBeginsWithAWholeLine(t *testing.T) {
	var kept tail
	for i := range 1000 {
		fmt.Fprintf(&kept, "Error %d\n    at somewhere\n", i)
		if got := kept.String(); !strings.HasPrefix(got, "Error ") || len(got) > tailBytes {
			t.Fatalf("after %d, it has %d bytes and begins %.30q", i, len(got), got)
		}
	}
}
