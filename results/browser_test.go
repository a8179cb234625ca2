package results

import (
	"context"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestPageStandsAlone(t *testing.T) {
	page := view(t, fullRun(), "html")
	if found := regexp.MustCompile(`(?i)<script|<link|<img|src=|href=|url\(|@import|https?:`).FindString(page); found != "" {
		t.Errorf("the page reaches outside itself with %s", found)
	}
	if _, body, _ := strings.Cut(page, "<h1>"); !strings.HasPrefix(body, "fail</h1>") {
		t.Error("the verdict is not the first heading")
	}
	contains(t, page, "Chart: Distribution", "Chart: Percentiles", "Chart: Latency over time", "Chart: Calls a second", "Chart: Resident memory",
		"Chart: Latency against load", ">rotate-token</text>", `<path d=`, `class="pin`, "call 811 sent with the old token", "connection reset by peer")
}

// inChromium opens r's page and returns the browser's output.
func inChromium(t *testing.T, r *Result, flags ...string) string {
	t.Helper()
	chromium := os.Getenv("MCPQUAKE_CHROMIUM")
	if chromium == "" {
		t.Skip("MCPQUAKE_CHROMIUM is not set")
	}
	f := create(t, t.TempDir())
	must(t, f.Save(r))
	flags = append(flags, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir="+t.TempDir())
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	browser := exec.CommandContext(ctx, chromium, append(flags, "file://"+f.file(reportFile))...)
	browser.WaitDelay = 10 * time.Second
	out, err := browser.Output()
	must(t, err)
	return string(out)
}

func TestChromiumShowsHostileTextAsText(t *testing.T) {
	dom := inChromium(t, withText(hostile), "--dump-dom")
	contains(t, dom, "<title>fail · mcpquake", "&lt;script&gt;document.title='taken'&lt;/script&gt;")
	for _, name := range elements(t, dom) {
		if name == "script" || name == "img" {
			t.Errorf("the text made a %s element", name)
		}
	}
}

// The charts take their colours from the style sheet, so only a browser shows that they are visible.
func TestChromiumDrawsTheCharts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "page.png")
	inChromium(t, typicalRun(), "--screenshot="+path, "--window-size=1100,1100", "--blink-settings=preferredColorScheme=1")
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()
	shot, err := png.Decode(file)
	must(t, err)
	pixels := map[uint32]int{}
	for y := range shot.Bounds().Dy() {
		for x := range shot.Bounds().Dx() {
			r, g, b, _ := shot.At(x, y).RGBA()
			pixels[r>>8<<16|g>>8<<8|b>>8]++
		}
	}
	// A legend's swatch has about 50 pixels.
	for name, colour := range map[string]uint32{"the verdict": 0x116932, "pooled": 0x0b69c7, "per-call": 0xc75b00} {
		if pixels[colour] < 250 {
			t.Errorf("%s has %d pixels", name, pixels[colour])
		}
	}
}
