package child

import (
	"io"
	"os"
	"testing"
)

const taken = 1000

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "__take" {
		_, _ = io.ReadFull(os.Stdin, make([]byte, taken))
		return
	}
	m.Run()
}

func TestAFailedWriteCountsWhatTheChildHadRead(t *testing.T) {
	p, err := Start(t.Context(), Config{Command: []string{os.Args[0], "__take"}})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	// It is more than a pipe holds.
	if n, err := p.Write(make([]byte, 4<<20)); err == nil || n < taken {
		t.Errorf("the child read %d bytes and ended, and the write gave %d, %v", taken, n, err)
	}
}
