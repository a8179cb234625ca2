// Flawed is a small MCP server that is sound but for the flaws that it is given. The audit is tested against it.
//
//	flawed [-listen ADDR] [-work 250ms] [FLAW...]
package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"sync"
	"time"
)

// flaws says which check must name each.
var flaws = map[string]string{
	"dies-on-cancel":    "server-stays-up",
	"dies-on-hang-up":   "server-stays-up",
	"wedges-on-hang-up": "server-answers",
	"few-workers":       "server-answers",
	"drops-replies":     "server-answers",
	"shared-variable":   "replies-stay-apart",
	"routes-by-id":      "replies-stay-apart",
	"replays-all":       "replies-stay-apart",
	"lost-400":          "lost-session-gets-404",
	"lost-200":          "lost-session-gets-404",
	"greets":            "clean-stdout",
	"no-drain":          "drains-on-sigterm",
	"ignores-eof":       "exits-when-asked",
	"waits-for-streams": "exits-when-asked",
	"ignores-cancel":    "cancel-stops-work",
	"redirects":         "direct-endpoint",
	"one-client":        "second-client-works",
	"ignores-delete":    "deleted-session-ends",
	"hoards-sessions":   "sessions-are-freed",
	"hoards-strays":     "sessions-are-freed",
	"hoards-files":      "sessions-are-freed",
	"mute":              "refuses-unknown-methods",
	"dies-of-discover":  "refuses-unknown-methods",
	"get-page":          "listening-stream-works",
	"get-once":          "listening-stream-works",
	"gzip-length":       "compression-works",
	"gzip-unflushed":    "compression-works",
	"untyped-schema":    "replies-match-schema",
	"unstructured":      "replies-match-schema",
	"one-at-a-time":     "stays-responsive",
	"no-keep-alive":     "streams-survive-proxies",
	"bufferable":        "streams-survive-proxies",
	"cries-change":      "quiet-catalogue",
	"feeds-in-turn":     "slow-reader-isolated",
	"shared-user":       "same-beside-others",
	"cuts-streams":      "long-call-survives",
	"spins-on-hang-up":  "idle-is-quiet",
	"traces-on-hang-up": "clean-stderr",
	"holds-on-hang-up":  "resources-come-back",
	"any-user":          "session-bound-to-user",
}

var (
	listen = flag.String("listen", "", "serve HTTP at this address, and not stdio")
	work   = flag.Duration("work", 250*time.Millisecond, "how long the tool takes")
	list   = flag.Bool("list", false, "print each flaw and its check")
)

func has(flaw string) bool { return slices.Contains(flag.Args(), flaw) }

func main() {
	log.SetFlags(0)
	flag.Parse()
	for _, flaw := range flag.Args() {
		if flaws[flaw] == "" {
			log.Fatalf("there is no flaw %q", flaw)
		}
	}
	switch {
	case *list:
		for flaw, check := range flaws {
			fmt.Println(flaw, check)
		}
	case *listen != "":
		log.Fatal(serveHTTP())
	default:
		serveStdio()
	}
}

func serveStdio() {
	if has("greets") {
		fmt.Println("flawed 1 is ready")
	}
	var writing sync.Mutex
	var written time.Time
	write := func(message object) {
		writing.Lock()
		defer writing.Unlock()
		crowded := running.Load() > 0 && time.Since(written) < *work/2
		if written = time.Now(); !crowded || !has("drops-replies") {
			_ = json.NewEncoder(os.Stdout).Encode(message) // the client may have gone
		}
	}
	s := &session{notify: write}
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		var m request
		if json.Unmarshal(lines.Bytes(), &m) == nil {
			go func() {
				if reply := s.handle(m); reply != nil {
					write(reply)
				}
			}()
		}
	}
	if has("ignores-eof") {
		time.Sleep(time.Hour)
	}
}
