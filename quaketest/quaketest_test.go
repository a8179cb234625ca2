package quaketest_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpquake/mcpquake/quaketest"
)

type callerFunc func(ctx context.Context, name string, args json.RawMessage) (string, error)

func (f callerFunc) CallTool(ctx context.Context, name string, args json.RawMessage) (string, error) {
	return f(ctx, name, args)
}

// around puts something between the audit and the sound client.
func around(wrap func(sound callerFunc) callerFunc) quaketest.Connect {
	return func(ctx context.Context, upstream quaketest.Upstream) (quaketest.Caller, func() error, error) {
		sound, closeSound, err := connect(ctx, upstream)
		return wrap(sound.CallTool), closeSound, err
	}
}

func forgottenListener() { select {} }

var quiet = []string{"--fault=none", "--duration=500ms", "--concurrency=8"}

// Each of these must fail, and say all of its words.
var failures = []struct {
	name    string
	connect quaketest.Connect
	flags   []string
	words   []string
}{
	{"leaks a goroutine", around(func(sound callerFunc) callerFunc {
		go forgottenListener()
		return sound
	}), append(quiet, "--seed=41"), []string{"fail no-goroutine-leak", "forgottenListener", `"--seed=41"`}},
	{"resends", around(func(sound callerFunc) callerFunc {
		return func(ctx context.Context, name string, args json.RawMessage) (string, error) {
			if text, err := sound(ctx, name, args); err == nil {
				return text, nil
			}
			return sound(ctx, name, args)
		}
	}), []string{"--fault=reset", "--duration=2s"}, []string{"fail no-duplicate-effect", "reached the server 2 times"}},
	{"crosses replies", around(func(sound callerFunc) callerFunc {
		var last atomic.Pointer[string]
		return func(ctx context.Context, name string, args json.RawMessage) (string, error) {
			text, err := sound(ctx, name, args)
			if earlier := last.Swap(&text); earlier != nil {
				return *earlier, err
			}
			return text, err
		}
	}), quiet, []string{"fail no-crossed-reply"}},
	{"too few calls to judge", connect, []string{"--fault=none", "--calls=3"}, []string{"inconclusive connections-reused"}},
	{"drops the text", around(func(sound callerFunc) callerFunc {
		return func(ctx context.Context, name string, args json.RawMessage) (string, error) {
			_, err := sound(ctx, name, args)
			return "", err
		}
	}), quiet, []string{"must return the text"}},
	{"panics", around(func(callerFunc) callerFunc {
		return func(context.Context, string, json.RawMessage) (string, error) { panic("out of luck") }
	}), quiet, []string{"out of luck"}},
	{"does not connect", func(context.Context, quaketest.Upstream) (quaketest.Caller, func() error, error) {
		return nil, nil, errors.New("no route")
	}, quiet, []string{"did not connect: no route"}},
	{"unknown flag", connect, []string{"--url=http://127.0.0.1:1"}, []string{"unknown flag: --url", "--fault"}},
	{"unknown fault", connect, []string{"--fault=kil"}, []string{"kil", "kill"}},
	{"a fault that cannot be injected", connect, []string{"--fault=rotate-token", "--duration=500ms", "--concurrency=2"}, []string{"inconclusive recovers", "not injected"}},
	{"upgrade", connect, []string{"--fault=upgrade"}, []string{"use restart"}},
}

// failureEnv makes the test below run the audit that fails, rather than watch it.
const failureEnv = "QUAKETEST_SHOW_FAILURE"

func TestFailures(t *testing.T) {
	t.Parallel()
	for _, failure := range failures {
		t.Run(failure.name, func(t *testing.T) {
			t.Parallel()
			if os.Getenv(failureEnv) != "" {
				quaketest.Run(t, failure.connect, failure.flags...)
				return
			}
			test := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
			test.Env = append(os.Environ(), failureEnv+"=1")
			output, _ := test.CombinedOutput()
			for _, words := range append(failure.words, "--- FAIL: "+t.Name()) {
				if !strings.Contains(string(output), words) {
					t.Errorf("the output lacks %q:\n%s", words, output)
				}
			}
		})
	}
}

var earlyLogger = log.New(os.Stdout, "", 0)

func TestEachRunFindsItsOwnClient(t *testing.T) {
	t.Parallel()
	t.Run("a name (with) [signs]+", func(t *testing.T) {
		for _, transport := range []string{"http", "stdio"} {
			fmt.Println("a test may print")
			quaketest.Run(t, func(ctx context.Context, upstream quaketest.Upstream) (quaketest.Caller, func() error, error) {
				earlyLogger.Println("and so may a client")
				if (upstream.URL != "") != (transport == "http") {
					return nil, nil, fmt.Errorf("the client for %s was given %v", transport, upstream)
				}
				return connect(ctx, upstream)
			}, append(quiet, "--transport="+transport)...)
		}
	})
}
