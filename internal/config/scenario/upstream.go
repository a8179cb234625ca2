package scenario

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/secret"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
	"github.com/mcpquake/mcpquake/internal/config/hostconfig"
)

// preferFlags drops what the file says about a server that the flags replace.
func (s *server) preferFlags(verb verbs) {
	if byFlag(s.Config) {
		drop(&s.Command)
		drop(&s.URL)
		drop(&s.Entry)
		drop(&s.Transport)
	}
	if byFlag(s.URL) || byFlag(s.Command) {
		drop(&s.Config)
		drop(&s.Entry)
	}
	if byFlag(s.URL) || byFlag(s.Command) || byFlag(s.Config) {
		drop(&s.TLS)
	}
	// An audit and a gate always start a command, whatever the URL.
	if byFlag(s.URL) && !byFlag(s.Command) && verb&(audit|gate) == 0 && !strings.Contains(s.URL.Value.url, portMark) {
		drop(&s.Command)
		drop(&s.Env)
	}
	contradicted := byFlag(s.URL) && s.Transport.Value == Stdio || byFlag(s.Command) && !s.URL.Given()
	if contradicted && verb != audit {
		drop(&s.Transport)
	}
	s.preferCredentialFlags()
}

// withConfig writes the entry of a host's file into the server, under its own keys.
func (b *builder) withConfig(s server) (server, string, error) {
	if !s.Config.Given() {
		return s, "", refuse("this names an entry of a host's file; add --config FILE", s.Entry)
	}
	if err := refuse("--config already chooses the server; use one or the other", s.URL, s.Command); err != nil {
		return s, "", err
	}
	entry, err := hostconfig.Load(nearby(s.Config.Value), string(s.Entry.Value))
	if err != nil {
		return s, "", err
	}
	node := yamlfile.Text(fmt.Sprintf("%s: server %s", nearby(s.Config.Value), yamlfile.Quote(entry.Name)), "")
	for _, note := range entry.Notes {
		b.note(at[word]{Node: node}, note)
	}
	var env environment
	var lines headers
	for _, name := range slices.Sorted(maps.Keys(entry.Env)) {
		err = cmp.Or(err, env.add(name, entry.Env[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(entry.Headers)) {
		err = cmp.Or(err, lines.add(name, entry.Headers[name]))
	}
	s.Env.Value, s.Headers.Value = append(env, s.Env.Value...), append(lines, s.Headers.Value...)
	if entry.Command != nil {
		s.Command = at[command]{Value: command{words: entry.Command, written: entry.Written}, Node: node}
	} else if err == nil {
		s.URL.Node = node
		s.URL.Value, err = parseAddress(entry.URL, entry.Written)
	}
	if entry.Dir != "" && !s.Dir.Given() {
		s.Dir = at[path]{Value: path(entry.Dir), Node: node}
	}
	if entry.Transport != "" && !s.Transport.Given() {
		s.Transport = at[transport]{Value: transport(entry.Transport), Node: node}
	}
	if err != nil {
		return s, "", node.Errorf("%w", err)
	}
	return s, entry.Name, nil
}

// nearby shortens a path below the working directory, for messages.
func nearby(p path) string {
	if here, err := os.Getwd(); err == nil {
		if relative, err := filepath.Rel(here, string(p)); err == nil && filepath.IsLocal(relative) {
			return relative
		}
	}
	return string(p)
}

// upstream checks one server and fills in its defaults.
func (b *builder) upstream(s server, name string) (Upstream, error) {
	s, entry, err := b.withConfig(s)
	if err != nil {
		return Upstream{}, err
	}
	u := Upstream{
		Command:    slices.Clone(s.Command.Value.words),
		Env:        latest(slices.Concat(s.Env.Value, s.Command.Value.env), variableName),
		Dir:        s.dir(),
		URL:        s.URL.Value.url,
		HTTP2:      s.HTTP2.Value,
		Protocol:   string(s.Protocol.Or(auto)),
		Headers:    latest(s.Headers.Value, headerName),
		CACert:     string(s.CACert.Value),
		TokenEnv:   string(s.TokenEnv.Value),
		TokenCmd:   string(s.TokenCmd.Value),
		RestartCmd: string(s.RestartCmd.Value),

		ClientID:        string(s.ClientID.Value),
		ClientSecretEnv: string(s.ClientSecretEnv.Value),
		Scope:           string(s.Scope.Value),
	}
	switch {
	case u.BuiltIn():
		u.Name, u.Shown = "built-in", "the built-in server"
		u.Transport, u.TLS = string(s.Transport.Or(HTTP)), s.TLS.Value || s.HTTP2.Value
		if u.Protocol = string(s.Protocol.Or(sessionRevision)); u.Transport == SSE {
			u.Protocol = string(s.Protocol.Or(sseRevision))
		}
	case u.URL == "":
		u.Transport = Stdio
	default:
		u.Name, u.Shown = s.URL.Value.parsed.Hostname(), maskURL(s.URL.Value.written)
		u.Transport = cmp.Or(string(s.Transport.Value), s.URL.Value.transport())
	}
	if len(u.Command) > 0 {
		u.Name, u.Shown = filepath.Base(u.Command[0]), secret.NewSet(append(secret.Inherited(), u.secrets()...)...).Replace(s.Command.Value.written, stars)
		if u.Dir != "" && !isBareName(u.Command[0]) && !filepath.IsAbs(u.Command[0]) {
			u.Command[0] = filepath.Join(u.Dir, u.Command[0])
		}
	}
	u.Name = cmp.Or(name, entry, u.Name)
	if err := b.checkDeployment(s, &u); err != nil {
		return u, err
	}
	return u, cmp.Or(s.checkKind(u), b.checkPort(s, u), b.checkCredentials(s, u), b.checkFiles(s), b.guardLoad(s))
}

// dir is where the server's commands run: beside the file that gives them.
func (s server) dir() string {
	if s.Dir.Given() || s.Command.Given() {
		return cmp.Or(string(s.Dir.Value), s.Command.Node.Dir())
	}
	if byFlag(s.TokenCmd) || byFlag(s.RestartCmd) || byFlag(s.DeployCmd) {
		return ""
	}
	return cmp.Or(s.TokenCmd.Node.Dir(), s.RestartCmd.Node.Dir(), s.DeployCmd.Node.Dir())
}

// checkKind refuses the settings that mean nothing for this kind of server.
func (s server) checkKind(u Upstream) (err error) {
	switch {
	case u.BuiltIn():
		err = refuse("the built-in server brings its own tokens and certificate; add --url, or remove this",
			s.TokenEnv, s.TokenCmd, s.CACert)
	case u.URL == "":
		if s.Transport.Or(Stdio) != Stdio {
			err = s.Transport.Errorf("a command alone is a stdio server; for HTTP add --url 'http://127.0.0.1:{port}/mcp'")
		}
	case u.Transport == Stdio:
		err = s.Transport.Errorf("a URL is not a stdio server; use http or sse, or give a command after -- and no --url")
	case !u.Owned() && s.Env.Given():
		err = s.Env.Errorf("mcpquake starts no process for a URL alone; give the command after --, or remove this")
	case u.Owned() && !s.URL.Value.isLoopback():
		err = s.URL.Errorf("a command starts the server on this machine, but %s is not loopback; use 127.0.0.1, or remove the command",
			s.URL.Value.parsed.Hostname())
	case s.URL.Value.parsed.Scheme == "http":
		err = refuse("this needs TLS, but the URL starts with http://; use https://, or remove this", on(s.HTTP2), s.CACert)
	}
	if u.Transport == Stdio {
		err = cmp.Or(err, refuse("this is for HTTP, but the server is stdio; add --url, or remove this",
			s.Headers, on(s.TLS), on(s.HTTP2), s.CACert))
	}
	if !u.BuiltIn() {
		err = cmp.Or(err, refuse("this is for the built-in server; for your own, start the URL with https://", on(s.TLS)))
	}
	if u.Owned() {
		err = cmp.Or(err, refuse("mcpquake starts this server, and so restarts it too; remove this, or give --url alone", s.RestartCmd))
	}
	return err
}

// uses reports whether the server's process would be handed the placeholder.
func (b *builder) uses(u Upstream, placeholder string) bool {
	return slices.ContainsFunc(slices.Concat(u.Command, u.Env, []string{b.template}), func(s string) bool {
		return strings.Contains(s, placeholder)
	})
}

func (b *builder) checkPort(s server, u Upstream) error {
	switch inURL, inCommand := strings.Contains(u.URL, portMark), b.uses(u, portMark); {
	case inURL && len(u.Command) == 0:
		return s.URL.Errorf("{port} is a free port for a server that mcpquake starts; give its command after --, or write the real port")
	case inURL && !inCommand:
		b.note(s.URL, "nothing tells the server its port; put {port} in its command, or add --env PORT={port}")
	case inCommand && !inURL && b.Audit == nil:
		return refuse("{port} is used, but no URL has it; add --url 'http://127.0.0.1:{port}/mcp'", s.Command, s.Env)
	}
	return nil
}

func (b *builder) checkFiles(s server) error {
	if b.remote {
		return nil
	}
	if info, err := os.Stat(string(s.Dir.Value)); s.Dir.Given() && (err != nil || !info.IsDir()) {
		return s.Dir.Errorf("there is no folder %s; give one that exists", nearby(s.Dir.Value))
	}
	if !s.CACert.Given() {
		return nil
	}
	pem, err := yamlfile.ReadText(nearby(s.CACert.Value))
	if err == nil && !x509.NewCertPool().AppendCertsFromPEM(pem) {
		err = fmt.Errorf("%s holds no certificate", nearby(s.CACert.Value))
	}
	if err != nil {
		return s.CACert.Errorf("%w; give a certificate in PEM form", err)
	}
	return nil
}

// guardLoad keeps the default load, which is meant to saturate a server, away
// from other machines.
func (b *builder) guardLoad(s server) error {
	d := b.document
	if b.verb&loads == 0 || b.ServerAudit && !b.LoadAsked || !s.URL.Given() || s.URL.Value.isLoopback() ||
		d.Rate.Given() || d.Concurrency.Given() || len(d.Stages.Value) > 0 {
		return nil
	}
	remedy := "--rate N or --concurrency N"
	if b.verb == capacity {
		remedy = "--concurrency N"
	}
	return s.URL.Errorf("%s is not loopback, and the default load is heavy; say how much it may get with %s",
		s.URL.Value.parsed.Hostname(), remedy)
}

func (b *builder) upstreams() error {
	switch {
	case b.ServerAudit:
		return b.serverAudit()
	case b.verb == replay && !b.document.Command.Given() && !b.document.URL.Given() && !b.document.Config.Given():
		return errors.New("replay needs the server; give its command after --, or use --url or --config")
	case b.verb == audit || b.verb == replay && !b.document.auditsServer():
		return b.audit()
	case b.verb == gate:
		return b.gate()
	case len(b.document.Upstreams.Value) == 0:
		u, err := b.upstream(b.document.server, b.name)
		b.Upstreams = []Upstream{u}
		return err
	}
	for _, item := range b.document.Upstreams.Value {
		u, err := b.upstream(item.Value.server, string(item.Value.Name.Value))
		if err != nil {
			return err
		}
		if slices.ContainsFunc(b.Upstreams, func(other Upstream) bool { return other.Name == u.Name }) {
			return item.Errorf("two servers are called %s; give each a name of its own", yamlfile.Quote(u.Name))
		}
		b.Upstreams = append(b.Upstreams, u)
	}
	return nil
}

// upstreamsNamed returns the index of the named upstream, or of all if there is no name.
func (b *builder) upstreamsNamed(name at[word]) ([]int, error) {
	var names []string
	var indexes []int
	for i, u := range b.Upstreams {
		names = append(names, u.Name)
		if !name.Given() || u.Name == string(name.Value) {
			indexes = append(indexes, i)
		}
	}
	if indexes == nil {
		return nil, name.Errorf("%w", yamlfile.Unknown("upstream", string(name.Value), names))
	}
	return indexes, nil
}
