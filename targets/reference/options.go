// Package reference is the built-in MCP server: mcp-go's protocol handling
// behind three thin transports.
//
// The transports are ours because a suite that judges clients needs a server
// that is beyond suspicion under load. mcp-go's stdio server has at most 100
// workers, its HTTP+SSE server answers a lost session with 400, and its
// streamable server cancels a call when the client hangs up and lets any POST
// carry off a session's notifications.
package reference

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/spf13/pflag"
)

// Options configure the server. The zero value serves streamable HTTP on a free
// loopback port. The help text in Flags describes each field.
type Options struct {
	Transport  string
	Addr       string
	Protocol   string
	TLS        bool
	Cert, Key  string
	SSEReplies bool
	TokenEnv   string
	OAuth      bool
	Edition    int
	Effects    string
	Workers    int
	Delay      time.Duration
	Pprof      bool
	Number     int
	TokenTTL   time.Duration
	Cookie     bool

	// Stdin and Stdout carry the stdio transport; on the others, Stdout gets the
	// URL and Stderr any advice. They default to the process's own.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

const defaultAddr = "127.0.0.1:0"

// ModernOnly is the Protocol of a server that speaks 2026-07-28 and nothing older.
const ModernOnly = mcp.ProtocolVersion20260728 + "-only"

// suffix ends the name of each tool and prompt. Digits survive any gateway's rules for names.
func (o *Options) suffix() string {
	if o.Number == 0 {
		return ""
	}
	return strconv.Itoa(o.Number)
}

// Flags binds the options to flags.
func (o *Options) Flags(f *pflag.FlagSet) {
	f.StringVar(&o.Transport, "transport", "http", "http, stdio or sse")
	f.StringVar(&o.Addr, "addr", defaultAddr, "listen on `HOST:PORT`; port 0 picks a free one")
	f.StringVar(&o.Protocol, "protocol", "", "serve only this `REVISION` and older ones, or "+ModernOnly+" (default: all)")
	f.BoolVar(&o.TLS, "tls", false, "serve HTTPS, with HTTP/2 and HTTP/1.1")
	f.StringVar(&o.Cert, "cert", "", "certificate `FILE` for --tls; a self-signed one is written if it is absent")
	f.StringVar(&o.Key, "key", "", "private key `FILE` for --tls")
	f.BoolVar(&o.SSEReplies, "sse-replies", false, "answer calls as event streams that open before the tool runs")
	f.StringVar(&o.TokenEnv, "token-env", "", "require the bearer token held in the environment variable `NAME`")
	f.BoolVar(&o.OAuth, "oauth", false, "require bearer tokens, granted at /grant and at /token")
	f.DurationVar(&o.TokenTTL, "token-ttl", 0, "with --oauth, how long an access token works (default: for ever)")
	f.BoolVar(&o.Cookie, "cookie", false, "set a cookie, as a load balancer does, for a client that sends none")
	f.IntVar(&o.Number, "number", 0, "end the name of each tool with `N`, to tell several servers apart")
	f.IntVar(&o.Edition, "edition", 0, "add a read-only tool named edition-`N`")
	f.StringVar(&o.Effects, "effects", "", "append the key of each effect call to `FILE` before replying")
	f.IntVar(&o.Workers, "workers", 0, "run at most `N` calls at once and queue the rest (default: no limit)")
	f.DurationVar(&o.Delay, "delay", 0, "add this time to each call")
	f.BoolVar(&o.Pprof, "pprof", false, "serve Go profiles at /debug/pprof/")
}

// Validate reports options that are wrong whatever the state of the machine.
func (o *Options) Validate() error {
	switch {
	case o.Transport != "" && o.Transport != "http" && o.Transport != "stdio" && o.Transport != "sse":
		return fmt.Errorf("--transport %q: use http, stdio or sse", o.Transport)
	case o.Protocol != "" && o.Protocol != ModernOnly && !mcp.IsValidProtocolVersion(o.Protocol):
		return fmt.Errorf("--protocol %q: use one of %s, %s", o.Protocol, strings.Join(mcp.ValidProtocolVersions, ", "), ModernOnly)
	case o.Protocol == ModernOnly && o.Transport == "sse":
		return errors.New("2026-07-28 has no HTTP+SSE transport")
	case o.TokenTTL != 0 && (!o.OAuth || o.TokenTTL < time.Second):
		return errors.New("--token-ttl needs --oauth, and at least 1s")
	case o.Workers < 0 || o.Delay < 0 || o.Edition < 0 || o.Number < 0:
		return errors.New("--workers, --delay, --edition and --number cannot be negative")
	case (o.Cert == "") != (o.Key == ""):
		return errors.New("--cert and --key go together")
	case o.Cert != "" && !o.TLS:
		return errors.New("--cert and --key need --tls")
	case o.Transport == "stdio" && (o.TLS || o.OAuth || o.Pprof || o.Cookie || o.TokenEnv != ""):
		return errors.New("--tls, --oauth, --token-env, --cookie and --pprof need --transport http or sse")
	case o.TokenEnv != "" && strings.TrimSpace(os.Getenv(o.TokenEnv)) == "":
		return fmt.Errorf("--token-env: the environment variable %q is not set", o.TokenEnv)
	}
	return nil
}

// Serve runs the server until ctx ends, or stdin does on stdio. Calls in flight
// then get one second to finish.
func Serve(ctx context.Context, o Options) error {
	if err := o.Validate(); err != nil {
		return err
	}
	o.Addr = cmp.Or(o.Addr, defaultAddr)
	o.Protocol = cmp.Or(o.Protocol, mcp.LATEST_PROTOCOL_VERSION)
	o.Stdin = cmp.Or[io.Reader](o.Stdin, os.Stdin)
	o.Stdout = cmp.Or[io.Writer](o.Stdout, os.Stdout)
	o.Stderr = cmp.Or[io.Writer](o.Stderr, os.Stderr)

	effects, err := openEffects(o.Effects)
	if err != nil {
		return err
	}
	defer effects.close()
	c := newCore(ctx, o, effects)
	defer c.abort()
	if o.Transport == "stdio" {
		return c.serveStdio()
	}
	return c.serveHTTP()
}

// Main parses flags and serves until SIGTERM or SIGINT. It returns the exit code.
func Main(args []string) int {
	var o Options
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	o.Flags(flags)
	err := flags.Parse(args)
	if errors.Is(err, pflag.ErrHelp) {
		return 0
	}
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if err = cmp.Or(err, o.Validate()); err != nil {
		fmt.Fprintln(os.Stderr, "serve:", err)
		return 2
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := Serve(ctx, o); err != nil {
		fmt.Fprintln(os.Stderr, "serve:", err)
		return 3
	}
	return 0
}
