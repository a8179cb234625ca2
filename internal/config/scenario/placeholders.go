package scenario

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

// The parts of a built-in server that {upstream_PART} and {upstream_PART:NAME} stand for.
const (
	PartURL          = "url"
	PartCmd          = "cmd"
	PartHost         = "host"
	PartPort         = "port"
	PartToken        = "token"
	PartTokenURL     = "token_url"
	PartClientID     = "client_id"
	PartClientSecret = "client_secret"
)

const (
	// unnamed is the server of the placeholders that name none.
	unnamed    = "built-in"
	maxBehind  = 16
	modernOnly = "2026-07-28-only"
)

var (
	placeholder = text.Pattern(`\{upstream_(url|cmd|host|port|token|token_url|client_id|client_secret)(:[^{}\n]*)?\}`)
	serverName  = text.Pattern(`^[\pL\pN_.-]{1,40}$`)
)

// Fill replaces each {upstream_…} in s by the value of that part of that server.
func (*Audit) Fill(s string, value func(part, server string) string) string {
	return placeholder().ReplaceAllStringFunc(s, func(found string) string {
		match := placeholder().FindStringSubmatch(found)
		return value(match[1], strings.TrimPrefix(cmp.Or(match[2], unnamed), ":"))
	})
}

// handed returns the servers that the subject is told of, in order, and the parts of each.
func (a *Audit) handed() (servers []string, parts map[string][]string) {
	parts = map[string][]string{}
	for _, s := range slices.Concat(a.Subject.Command, a.Subject.Env, []string{a.Template, a.SetupCmd}) {
		a.Fill(s, func(part, server string) string {
			if parts[server] == nil {
				servers = append(servers, server)
			}
			parts[server] = append(parts[server], part)
			return ""
		})
	}
	return servers, parts
}

// Hands reports whether the subject is handed that part of that server. It is false of a nil Audit.
func (a *Audit) Hands(part, server string) bool {
	if a == nil {
		return false
	}
	_, parts := a.handed()
	return slices.Contains(parts[server], part)
}

// Number is what the tools of a built-in server end in, or 0 if the subject has only the unnamed one.
func (sc *Scenario) Number(upstream int) int {
	if sc.Audit == nil || len(sc.Upstreams) == 1 && sc.Upstreams[0].Name == unnamed {
		return 0
	}
	return upstream + 1
}

// Clients is the number of users that an audited program can tell apart. On a stdio front all are one.
func (sc *Scenario) Clients() int {
	if sc.Audit.Subject.URL == "" {
		return 1
	}
	return max(sc.Users, 1)
}

// upstreamProtocol is a protocol that can also be the newest revision alone.
type upstreamProtocol string

func (upstreamProtocol) choices() []string { return append(protocol("").choices(), modernOnly) }

func (v *upstreamProtocol) UnmarshalText(s []byte) error { return readKeyword(v, "revision", s) }

// behind makes a built-in server of each name in the placeholders.
func (b *builder) behind() error {
	d := b.document
	names, parts := b.Audit.handed()
	switch {
	case len(names) == 0:
		return d.Command.Errorf("nothing points the subject at mcpquake's server; " +
			"put {upstream_url} or {upstream_cmd} in its command, in --env, in --template or in --setup-cmd")
	case len(names) > maxBehind:
		return d.Command.Errorf("the placeholders name %d servers, and the limit is %d; use fewer", len(names), maxBehind)
	}
	anyHTTP := false
	for _, name := range names {
		// A client that is offered 2026-07-28 takes it, and then has no session to lose.
		u := Upstream{Name: name, Shown: "the built-in server", Transport: string(d.Transport.Or(HTTP)), Protocol: string(d.UpstreamProtocol.Value)}
		written := func(part string) string { return "{upstream_" + part + strings.TrimSuffix(":"+name, ":"+unnamed) + "}" }
		has := func(part string) bool { return slices.Contains(parts[name], part) }
		switch {
		case !serverName().MatchString(name):
			return d.Command.Errorf("%s is no name for a server; use up to 40 letters and digits, as in {upstream_url:a}", yamlfile.Quote(name))
		case has(PartCmd) && name != unnamed && len(slices.Compact(parts[name])) > 1:
			return d.Command.Errorf("%s is a stdio server, which has no address or token; give the HTTP server another name", written(PartCmd))
		case has(PartCmd):
			u.Transport = Stdio
		case !has(PartURL) && !has(PartPort):
			return d.Command.Errorf("nothing points the subject at the server of %s; add %s", written(parts[name][0]), written(PartURL))
		case u.Transport == Stdio:
			return d.Transport.Errorf("{upstream_url} is an HTTP server; for stdio, use {upstream_cmd}")
		case u.Transport == SSE && u.Protocol == modernOnly:
			return d.Transport.Errorf("2026-07-28 has no HTTP+SSE transport; remove this")
		}
		anyHTTP = anyHTTP || u.Transport != Stdio
		b.Upstreams = append(b.Upstreams, u)
	}
	if !anyHTTP && d.Transport.Or(Stdio) != Stdio {
		return d.Transport.Errorf("{upstream_cmd} is a stdio server; for %s, use {upstream_url}", d.Transport.Value)
	}
	if len(names) > 1 {
		return refuse("the servers behind the subject have the same resources, so a read cannot be followed; use one server, or remove this", d.Resources, d.Subscribe)
	}
	return nil
}
