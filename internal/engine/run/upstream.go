package run

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/targets"
	"github.com/mcpquake/mcpquake/targets/reference"
)

const (
	portPlaceholder = "{port}"
	// stopGrace is how long a server gets between SIGTERM and SIGKILL.
	stopGrace = 3 * time.Second
)

// upstream is one server of a site. Its embedded description has {port} filled
// in and, for the built-in server, a command and a URL like any other's.
type upstream struct {
	scenario.Upstream
	site        *site
	index       int
	builtIn     bool
	address     *url.URL
	credentials *credentials
	// spoken is the revision that discovery settled on.
	spoken string
	// buildFile holds the further arguments of the built-in server's next start.
	buildFile string
	// lender is the same server at a fleet's Host, if that is in this process.
	lender *upstream

	mu sync.Mutex // guards the fields below
	// process is the HTTP server, while we have one running.
	process *targets.Process
	starts  int
	// started hears of each new process.
	started func(pid int)
}

func (u *upstream) owner() string { return "upstream-" + strconv.Itoa(u.index) }

func (u *upstream) stdio() bool { return u.Transport == scenario.Stdio }

// title names the server in a message.
func (u *upstream) title() string {
	if u.builtIn {
		return "the built-in server"
	}
	return cmp.Or(u.Shown, u.Name)
}

func (u *upstream) open(ctx context.Context) (err error) {
	signingKey := ""
	if u.builtIn = u.BuiltIn(); u.builtIn {
		if signingKey, err = u.describeBuiltIn(); err != nil {
			return err
		}
	}
	if u.credentials, err = newCredentials(ctx, u, signingKey); err != nil {
		return err
	}
	if u.stdio() {
		return findProgram(u.Upstream)
	}
	if u.address, err = fillPort(&u.Upstream); err != nil {
		return err
	}
	if !u.Owned() {
		return u.reach(ctx)
	}
	if err := requireFree(ctx, u.address); err != nil {
		return err
	}
	return u.start(ctx)
}

// describeBuiltIn returns the key that the server checks tokens with, or "" if it asks for none.
func (u *upstream) describeBuiltIn() (signingKey string, err error) {
	u.Command = []string{u.site.self, serveRole, "--transport", u.Transport}
	u.buildFile = filepath.Join(u.site.keeper.Dir(), u.owner()+".build")
	u.Env = append(slices.Clone(u.Env), buildFileEnv+"="+u.buildFile)
	if u.Protocol != "auto" {
		u.Command = append(u.Command, "--protocol", u.Protocol)
	}
	if u.stdio() {
		return "", nil
	}
	u.Command = append(u.Command, "--addr", "127.0.0.1:"+portPlaceholder)
	u.URL = "http://127.0.0.1:" + portPlaceholder + map[string]string{scenario.HTTP: "/mcp", scenario.SSE: "/sse"}[u.Transport]
	if u.TLS {
		folder, err := os.MkdirTemp(u.site.keeper.Dir(), "tls")
		if err != nil {
			return "", err
		}
		cert, key, err := reference.WriteCertificate(folder)
		if err != nil {
			return "", err
		}
		u.Command = append(u.Command, "--tls", "--cert", cert, "--key", key)
		u.URL, u.CACert = "https"+strings.TrimPrefix(u.URL, "http"), cert
	}
	// Someone else's client is asked for a token only if it was handed one.
	if sc := u.site.sc; sc.Verb != "audit" || sc.Audit != nil && usesPlaceholder(sc.Audit, tokenPlaceholder) {
		signingKey = rand.Text()
	}
	u.Env = append(u.Env, "MCPQUAKE_TOKEN_SECRET="+signingKey)
	return signingKey, nil
}

// findProgram fails early and plainly, where a shim or a pool would fail on the first call.
func findProgram(u scenario.Upstream) error {
	program := u.Command[0]
	if !filepath.IsAbs(program) && filepath.Base(program) != program {
		program = filepath.Join(u.Dir, ".", program)
		program, _ = filepath.Abs(program)
	}
	if _, err := exec.LookPath(program); err != nil {
		return fmt.Errorf("cannot start the server: %w", err)
	}
	return nil
}

// fillPort replaces {port} throughout the description, and parses its URL.
func fillPort(u *scenario.Upstream) (*url.URL, error) {
	if strings.Contains(u.URL, portPlaceholder) {
		port, err := targets.FreePort()
		if err != nil {
			return nil, err
		}
		fill(u, strings.NewReplacer(portPlaceholder, strconv.Itoa(port)))
	}
	return url.Parse(u.URL)
}

func fill(u *scenario.Upstream, values *strings.Replacer) {
	u.URL, u.Command, u.Env = values.Replace(u.URL), slices.Clone(u.Command), slices.Clone(u.Env)
	for _, list := range [][]string{u.Command, u.Env} {
		for i := range list {
			list[i] = values.Replace(list[i])
		}
	}
}

func hostPort(address *url.URL) string {
	return net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), map[string]string{"http": "80", "https": "443"}[address.Scheme]))
}

func dial(ctx context.Context, address *url.URL, within time.Duration) error {
	conn, err := (&net.Dialer{Timeout: within}).DialContext(ctx, "tcp", hostPort(address))
	if err != nil {
		return err
	}
	return conn.Close()
}

// requireFree keeps another program on the port from being taken for ours.
func requireFree(ctx context.Context, address *url.URL) error {
	if dial(ctx, address, time.Second) == nil {
		return usage("something already listens on %s; stop it, put {port} in the URL and the command, or give no command", hostPort(address))
	}
	return nil
}

// reach names the real address in its error; behind the tap, a client would only see a reset.
func (u *upstream) reach(ctx context.Context) error {
	if proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: u.address}); proxy != nil {
		if slices.ContainsFunc(u.site.sc.Arms, observed) && dial(ctx, u.address, u.site.startup()) != nil {
			return usage("the tap cannot reach %s through a proxy; use --arms pooled,per-call", u.title())
		}
		return nil
	}
	if err := dial(ctx, u.address, u.site.startup()); err != nil {
		return fmt.Errorf("cannot reach %s: %w", u.title(), err)
	}
	return nil
}

// start returns once a new HTTP server accepts connections.
func (u *upstream) start(ctx context.Context) error {
	process, err := u.site.keeper.Start(targets.Command{Argv: u.Command, Env: u.Env, Dir: u.Dir, Owner: u.owner()})
	if err != nil {
		return fmt.Errorf("cannot start the server: %w", err)
	}
	u.mu.Lock()
	u.process = process
	u.starts++
	if u.started != nil {
		u.started(process.PID())
	}
	u.mu.Unlock()
	return u.site.awaitListening(ctx, u.title(), u.address, process)
}

func (s *site) awaitListening(ctx context.Context, who string, address *url.URL, process *targets.Process) error {
	waiting, cancel := context.WithTimeout(ctx, s.startup())
	defer cancel()
	err := targets.WaitListening(waiting, hostPort(address), process)
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case waiting.Err() != nil:
		return fmt.Errorf("%s was not listening on %s after %s; if it is slow to start, raise --timeout%s",
			who, hostPort(address), s.startup(), stderrOf(process))
	}
	return fmt.Errorf("%s: %w", who, err)
}

func stderrOf(process *targets.Process) string {
	if process == nil || strings.TrimSpace(process.Stderr()) == "" {
		return ""
	}
	return "; its stderr ends:\n" + strings.TrimSpace(process.Stderr())
}

// take hands over the running HTTP server, whose end is then the caller's doing.
func (u *upstream) take() *targets.Process {
	u.mu.Lock()
	defer u.mu.Unlock()
	process := u.process
	u.process = nil
	return process
}

func (u *upstream) running() (process *targets.Process, starts int) {
	if u.lender != nil {
		return u.lender.running()
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.process, u.starts
}

func (u *upstream) stop() {
	if process := u.take(); process != nil {
		// The keeper ends whatever this leaves.
		_, _ = targets.Terminate(process.PID(), stopGrace)
	}
}

// crashed reports an HTTP server that ended although no fault touched it.
func (u *upstream) crashed(ctx context.Context) error {
	process, _ := u.running()
	// A launcher may exit and leave the real server listening.
	if process == nil || process.Exit() == "" || dial(ctx, u.address, time.Second) == nil {
		return nil
	}
	return fmt.Errorf("%s ended unasked (%s)%s", u.title(), process.Exit(), stderrOf(process))
}

// direct says how a driver reaches the server with nothing in between.
func (u *upstream) direct() driver.Server {
	server := serverOf(u.Upstream)
	server.Credentials = u.credentials.current()
	// A later client need not probe for the revision again, which a per-call one would do for every call.
	server.Protocol = cmp.Or(u.spoken, server.Protocol)
	return server
}

func serverOf(u scenario.Upstream) driver.Server {
	server := driver.Server{Name: u.Name, Protocol: u.Protocol}
	if u.Transport == scenario.Stdio {
		server.Command, server.Env, server.Dir = u.Command, u.Env, u.Dir
		return server
	}
	server.URL, server.CACert, server.SSE, server.HTTP2 = u.URL, u.CACert, u.Transport == scenario.SSE, u.HTTP2
	server.Header = http.Header{}
	for _, line := range u.Headers {
		name, value, _ := strings.Cut(line, ":")
		server.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return server
}
