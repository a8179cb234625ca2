//go:build linux

package acceptance

import (
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

const (
	plantedKey  = "planted-7c1e09b4d2a6"
	plantedBody = "drizzle-over-the-harbour"
)

// weather starts the wrapper's API, and returns the arguments that start the wrapper before it.
func weather(t *testing.T, flaws ...string) (args []string, requests *atomic.Int64) {
	requests = new(atomic.Int64)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = io.WriteString(w, plantedBody)
	}))
	t.Cleanup(api.Close)
	return append([]string{"--env", "API={backend:" + api.URL + "}", "--", self, "wrapper"}, flaws...), requests
}

// keepsQuiet requires that nothing of the backend's traffic is on the screen or in a file.
func (i *invocation) keepsQuiet() {
	i.t.Helper()
	all := map[string]string{"stdout": i.stdout.String(), "stderr": i.stderr.String()}
	_ = filepath.WalkDir(i.out, func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path)
		all[path] = string(content)
		return nil
	})
	for place, content := range all {
		for line := range strings.Lines(content) {
			if strings.Contains(line, plantedKey) || strings.Contains(line, plantedBody) {
				i.t.Errorf("%s has the backend's traffic: %.300s", place, line)
				break
			}
		}
	}
}

func mixOfBoth(t *testing.T) string {
	file := filepath.Join(t.TempDir(), "mix.yaml")
	if err := os.WriteFile(file, []byte("mix: [{tool: forecast, args: {city: Oslo}}, {tool: clock, args: {city: Oslo}}]"), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestEachBackendFaultLandsUnderLoad(t *testing.T) {
	t.Parallel()
	server, requests := weather(t)
	i := mcpquake(t, 0, "run", slices.Concat([]string{mixOfBoth(t)}, words("--arms chaos --rate 100 --duration 2s --journal full --backends replay "+
		"--fault backend-hang --fault backend-slow,by=100ms --fault backend-error,status=429 --fault backend-reset"), server)...)
	r := i.result()
	requireVerdict(t, r.Arms[0], results.Pass, "backend-recovers")
	for _, f := range r.Arms[0].Faults {
		if f.Missed || f.RecoveryMS == nil || f.Kind != "backend-slow" && f.LostCalls == 0 {
			t.Errorf("%+v", f)
		}
	}
	if b := r.Backends; len(r.Arms[0].Faults) != 4 || len(b) != 1 || b[0].Forwarded != 1 || requests.Load() != 1 || b[0].Replayed == 0 {
		t.Errorf("%d faults, %d real requests, backends %+v", len(r.Arms[0].Faults), requests.Load(), b)
	}
	i.says("rest on replay")
	i.keepsQuiet()
}

func TestAnotherToolsSuccessIsNoRecovery(t *testing.T) {
	server, _ := weather(t, "gives-up")
	arm := mcpquake(t, 1, "run", slices.Concat([]string{mixOfBoth(t)},
		words("--arms chaos --rate 20 --duration 2s --recover-within 2s --fault backend-error"), server)...).result().Arms[0]
	requireVerdict(t, arm, results.Fail, "backend-recovers")
	failed := slices.DeleteFunc(arm.Checks, func(c results.Check) bool { return c.Verdict != results.Fail })
	if arm.Faults[0].RecoveryMS != nil || len(failed) != 1 || fmt.Sprint(failed[0].Tools) != "[forecast]" {
		t.Errorf("%+v\n%+v", arm.Faults, failed)
	}
}

func TestBackendSettingsThatCannotHoldAreRefused(t *testing.T) {
	t.Parallel()
	for line, phrase := range map[string]string{
		"--fault backend-hang":                               "a server of yours that it starts",
		"--backends off --fault backend-hang -- cat":         "needs mcpquake behind the server",
		"--fault backend-hang,status=500 -- cat":             "this is for backend-error",
		"--fault backend-error,status=200 -- cat":            "from 400 to 599",
		"--fault kill,backend=db -- cat":                     "not a backend fault",
		"--env A={backend:postgres://u:hunter2@db/x} -- cat": "{backend:tcp://db:5432}",
		"--env A={backend:tcp://db} -- cat":                  "a host and a port",
		"--env A={backend:http://db -- cat":                  "no closing brace",
	} {
		mcpquake(t, 2, "run", words(line)...).says(phrase)
	}
}

const backendChecks = "backend-errors-reported backend-waits-end backend-recovers gentle-on-backend no-doubled-request"

func findings(r *results.Result) (found []string) {
	for _, arm := range r.Arms {
		for _, c := range arm.Checks {
			if c.Verdict == results.Fail || c.Verdict == results.Warn {
				found = append(found, fmt.Sprint(c.Name, c.Tools))
			}
		}
	}
	return found
}

func TestAnAuditNamesEachFlawBehindTheServer(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		flaws, want string
		code        int
	}{
		{"", "[]", 0},
		{"swallows storms doubles clings", "[backend-errors-reported[forecast] backend-waits-end[forecast] gentle-on-backend[forecast] no-doubled-request[book]]", 1},
	} {
		t.Run(c.flaws, func(t *testing.T) {
			t.Parallel()
			server, requests := weather(t, words(c.flaws)...)
			i := mcpquake(t, c.code, "audit", slices.Concat(words("--tools book --journal full --only "+strings.ReplaceAll(backendChecks, " ", " --only ")), server)...)
			r := i.result()
			if got := fmt.Sprint(findings(r)); got != c.want {
				t.Errorf("found %s:\n%s", got, &i.stderr)
			}
			if c.code == 0 {
				requireVerdict(t, r.Arms[0], results.Pass, words(backendChecks)...)
			}
			if b := r.Backends; len(b) != 1 || fmt.Sprint(b[0].Tools) != "[book forecast]" || requests.Load() > 6 || b[0].Forwarded != requests.Load() {
				t.Errorf("%d real requests, backends %+v", requests.Load(), b)
			}
			i.keepsQuiet()
		})
	}
}

// database echoes lines, and returns the arguments that start the wrapper before it.
func database(t *testing.T, flaws ...string) []string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	return append([]string{"--env", "DATABASE={backend:tcp://" + listener.Addr().String() + "}", "--", self, "wrapper"}, flaws...)
}

func TestAServerThatReconnectsToItsDatabasePasses(t *testing.T) {
	t.Parallel()
	r := mcpquake(t, 0, "audit", append(words("--only backend-recovers"), database(t)...)...).result()
	requireVerdict(t, r.Arms[0], results.Pass, "backend-recovers")
}

func TestAnAuditStandsAsideWhenItsProxyIsInTheWay(t *testing.T) {
	t.Parallel()
	for flaw, phrase := range map[string]string{"dies-of-proxies": "starts without its proxy", "shuns-proxies": "works without its proxy"} {
		server, _ := weather(t, flaw)
		i := mcpquake(t, 0, "audit", slices.Concat(words("--tool forecast --args {\"city\":\"Oslo\"} --only backend-recovers --only clean-stdout"), server)...)
		requireVerdict(t, i.result().Arms[0], results.Skipped, "backend-recovers")
		i.says(phrase)
	}
}
