//go:build linux

package fleet

import (
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

func TestASoakPublishesTheWholeFleetAsItGoes(t *testing.T) {
	l, book, out := newLab(t), newLedger(t), t.TempDir()
	submitter := l.fleet(nil, "soak --workers 2 --rate 40 --duration 10m --fault none --metrics-addr 127.0.0.1:0 --json --out "+out, book.owned()...)
	eventually(t, "a checkpoint has both shards, and the server's samples", func() bool {
		r, err := results.LoadOne(out)
		return err == nil && r.Partial == "still running" && r.Arms[0].Wire.Initializes == 2 &&
			slices.ContainsFunc(r.Arms[0].Resources, func(s results.Series) bool { return s.Who == "upstream, shard 1" })
	})
	once := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := once.Get(regexp.MustCompile(`http://\S+/metrics`).FindString(submitter.said()))
	must(t, err)
	defer response.Body.Close()
	if page, _ := io.ReadAll(response.Body); !strings.Contains(string(page), `mcpquake_initializes_total{arm="chaos"} 2`) {
		t.Errorf("the metrics are not of the whole:\n%s", page)
	}

	submitter.signal(t, syscall.SIGINT)
	r := submitter.wantResult(t, 130)
	checkNamed(t, r.Arms[0], "no-memory-growth")
	if notes := strings.Join(r.Notes, "\n"); strings.Contains(notes, "was not measured") {
		t.Errorf("the server was sampled, but: %s", notes)
	}
	l.wantNoStrays()
}
