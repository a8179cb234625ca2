package upstream

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/targets/reference"
)

// ServeRole is the first argument that makes this executable the built-in server.
const ServeRole = "__serve"

// buildFileEnv names a file of further flags for the built-in server. An upgrade
// uses it because on stdio it is the client that starts the next process.
const buildFileEnv = "MCPQUAKE_BUILD_FILE"

// Serve is the main function of that role, and returns its exit code.
func Serve(args []string) int {
	// The file exists only after an upgrade.
	build, _ := os.ReadFile(os.Getenv(buildFileEnv))
	return reference.Main(append(args, strings.Fields(string(build))...))
}

// builtIn is what the built-in server has beside a command.
type builtIn struct {
	// buildFile holds the further arguments of its next start.
	buildFile string
	edition   int
}

// describeBuiltIn makes it a command like any other. It checks tokens with signingKey, or asks for none if that is "".
func (s *Server) describeBuiltIn(host, signingKey string) error {
	u, dir := &s.Spec, s.set.Keeper.Dir()
	u.Command = []string{s.set.Self, ServeRole, "--transport", u.Transport}
	s.builtIn.buildFile = filepath.Join(dir, s.Name()+".build")
	u.Env = append(slices.Clone(u.Env), buildFileEnv+"="+s.builtIn.buildFile)
	if u.Protocol != "auto" {
		u.Command = append(u.Command, "--protocol", u.Protocol)
	}
	if number := s.set.Scenario.Number(s.Index); number > 0 {
		u.Command = append(u.Command, "--number", strconv.Itoa(number))
	}
	if s.Stdio() {
		return nil
	}
	if s.set.options.Cookie {
		u.Command = append(u.Command, "--cookie")
	}
	address := net.JoinHostPort(host, PortPlaceholder)
	u.Command = append(u.Command, "--addr", address)
	u.URL = "http://" + address + map[string]string{scenario.HTTP: "/mcp", scenario.SSE: "/sse"}[u.Transport]
	u.Env = append(u.Env, "MCPQUAKE_TOKEN_SECRET="+signingKey)
	if !u.TLS {
		return nil
	}
	cert, key, err := s.set.NewCertificate()
	u.Command = append(u.Command, "--tls", "--cert", cert, "--key", key)
	u.URL, u.CACert = "https"+strings.TrimPrefix(u.URL, "http"), cert
	return err
}

// NewCertificate writes a certificate for loopback and its key, which go with the Set.
func (s *Set) NewCertificate() (cert, key string, err error) {
	folder, err := os.MkdirTemp(s.Keeper.Dir(), "tls")
	if err != nil {
		return "", "", err
	}
	return reference.WriteCertificate(folder)
}

// asksForTokens is false if the client is someone else's, and was handed no way to one.
func (s *Server) asksForTokens() bool {
	return !s.set.options.ForeignClient || s.FetchesTokens() || s.set.Scenario.Audit.Hands(scenario.PartToken, s.Spec.Name)
}

// FetchesTokens reports whether an audited program gets this server's tokens by itself, with client credentials.
func (s *Server) FetchesTokens() bool {
	return !s.Stdio() && s.set.Scenario.Audit.Hands(scenario.PartClientSecret, s.Spec.Name)
}

// upgrade alternates between the revision in use and the one before, which a client that asked for the first must accept.
func (b *builtIn) upgrade(protocol string) string {
	b.edition++
	flags := "--edition " + strconv.Itoa(b.edition)
	if older := map[string]string{mcpwire.NewestSession: mcpwire.Structured, mcpwire.Structured: mcpwire.Batching}[protocol]; older != "" && b.edition%2 == 1 {
		flags += " --protocol " + older
	}
	// If this fails the new tool is not listed, and so the fault cannot pass unnoticed.
	_ = os.WriteFile(b.buildFile, []byte(flags), 0o600)
	return "edition-" + strconv.Itoa(b.edition)
}
