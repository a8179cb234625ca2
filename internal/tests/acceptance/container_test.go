//go:build linux

package acceptance

import (
	"slices"
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

// inContainer returns the arguments that run the test server through the stand-in engine.
func (d *daemon) inContainer(transport string, quirks ...string) []string {
	args := stranger(transport, quirks...)
	return slices.Insert(args, slices.Index(args, "--")+1, d.client, "run", "-i")
}

func (d *daemon) requireEmpty(t *testing.T) {
	t.Helper()
	if left := d.list(""); len(left) > 0 || d.started == 0 {
		t.Errorf("%d of %d containers are left", len(left), d.started)
	}
}

func peakOf(arm results.Arm, who string) (bytes int64) {
	for _, series := range arm.Resources {
		for _, sample := range series.Samples {
			if series.Who == who {
				bytes = max(bytes, sample.RSSBytes)
			}
		}
	}
	return bytes
}

func TestAContainerIsMeasuredSignalledAndRemoved(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"stdio", "http"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			d := newDaemon(t)
			load := words("--arms chaos --duration 6s --concurrency 4 --fault pause,at=2s --fault kill,at=3s --fault restart,at=5s")
			arm := mcpquake(t, 0, "run", append(load, d.inContainer(transport, "-ballast", "128")...)...).result().Arms[0]
			if peak := peakOf(arm, "upstream"); peak < 128<<20 {
				t.Errorf("the server holds 128 MiB, and was measured at %d bytes", peak)
			}
			for _, command := range []string{"pause ", "unpause ", "kill --signal TERM "} {
				if !d.hasHeard(command) {
					t.Errorf("the engine never got %q", command)
				}
			}
			requireVerdict(t, arm, results.Skipped, "no-process-leak")
			d.requireEmpty(t)
		})
	}
}

func TestAContainerThatCannotBeSeenIsNotMeasuredOrJudged(t *testing.T) {
	t.Parallel()
	d := newDaemon(t, "inspect", "stats")
	load := words("--arms chaos --duration 3s --concurrency 4 --fault restart,at=1500ms")
	arm := mcpquake(t, 0, "run", append(load, d.inContainer("http")...)...).result().Arms[0]
	if peak := peakOf(arm, "upstream"); peak != 0 {
		t.Errorf("the client's %d bytes were taken for the server's", peak)
	}
	requireVerdict(t, arm, results.Skipped, "exits-when-asked", "drains-on-sigterm")
	if detail := arm.Faults[0].Detail; !strings.Contains(detail, "permission denied by policy") {
		t.Errorf("the fault does not say what happened: %s", detail)
	}
	d.requireEmpty(t)
}

func TestNoContainerOutlivesAKilledRun(t *testing.T) {
	t.Parallel()
	d := newDaemon(t)
	i := prepare(t, "run", append(words("--arms pooled --duration 1h --concurrency 1"), d.inContainer("stdio", "-stubborn")...)...)
	if err := i.Start(); err != nil {
		t.Fatal(err)
	}
	eventually(t, "a container", func() bool { return len(d.list("")) > 0 })
	_, _ = i.Process.Kill(), i.Wait()
	eventually(t, "its removal", func() bool { return len(d.list("")) == 0 && len(i.survivors()) == 0 })
}
