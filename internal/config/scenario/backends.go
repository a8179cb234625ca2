package scenario

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
	"github.com/mcpquake/mcpquake/results/journal"
)

// How mcpquake stands between a server and its backends.
const (
	BackendsReplay = "replay"
	BackendsLive   = "live"
	backendsOff    = "off"
)

type backendMode string

func (backendMode) choices() []string { return []string{BackendsReplay, BackendsLive, backendsOff} }

func (v *backendMode) UnmarshalText(s []byte) error { return readKeyword(v, "mode", s) }

// backendStatus is what backend-error answers.
type backendStatus int

func (v *backendStatus) UnmarshalText(s []byte) error {
	status, err := strconv.Atoi(string(s))
	if err != nil || status < 400 || status > 599 {
		return errors.New(yamlfile.Quote(string(s)) + " is not an HTTP error; give a status from 400 to 599, such as 429 or 503")
	}
	*v = backendStatus(status)
	return nil
}

// backendRecovery leaves time for a circuit breaker.
const backendRecovery = time.Minute

var backendMark = regexp.MustCompile(`\{backend:([^{}]*)\}`)

// FillBackends replaces each {backend:URL} in s by the address that lead gives for it.
func FillBackends(s string, lead func(*url.URL) (string, error)) (filled string, err error) {
	filled = backendMark.ReplaceAllStringFunc(s, func(found string) string {
		target, bad := parseBackend(backendMark.FindStringSubmatch(found)[1])
		if bad == nil {
			found, bad = lead(target)
		}
		err = cmp.Or(err, bad)
		return found
	})
	if err == nil && strings.Contains(filled, "{backend:") {
		err = errors.New("a {backend:URL} has no closing brace, or has braces inside")
	}
	return filled, err
}

// Unproxied is the address of a backend with nothing before it.
func Unproxied(target *url.URL) (string, error) {
	if target.Scheme == "tcp" {
		return target.Host, nil
	}
	return target.String(), nil
}

// parseBackend never repeats the URL, which may hold a password.
func parseBackend(written string) (*url.URL, error) {
	target, err := url.Parse(strings.TrimSpace(written))
	switch {
	case err != nil || target.Hostname() == "" || !slices.Contains([]string{"http", "https", "ws", "wss", "tcp"}, target.Scheme):
		return nil, errors.New("{backend:URL} takes an http, https, ws, wss or tcp URL, as in {backend:https://api.example.com} or postgres://app@{backend:tcp://db:5432}/app")
	case target.Scheme == "tcp" && (target.Port() == "" || target.User != nil || target.RawQuery != "" || strings.Trim(target.Path, "/") != ""):
		return nil, errors.New("{backend:tcp://HOST:PORT} takes a host and a port, and the rest stands around it, as in postgres://app@{backend:tcp://db:5432}/app")
	}
	return target, nil
}

func (f Fault) failsBackend() bool {
	return chaos.Spec{Kind: f.Kind}.Effects().Has(journal.FailsBackend)
}

// FailsBackends reports whether any of the faults is behind the server.
func (sc *Scenario) FailsBackends() bool { return slices.ContainsFunc(sc.Faults, Fault.failsBackend) }

// backends settles whether we stand behind the servers.
func (b *builder) backends() error {
	d := b.document
	servers, words := b.Upstreams, []string{b.template}
	switch {
	case b.Audit != nil:
		servers = []Upstream{b.Audit.Subject}
	case b.verb == gate:
		servers = append(slices.Clone(servers), b.Gate.Head)
	}
	for _, u := range servers {
		words = slices.Concat(words, u.Command, u.Env)
	}
	named := false
	for _, each := range words {
		filled, err := FillBackends(each, Unproxied)
		if err != nil {
			return err
		}
		named = named || filled != each
	}
	faulted := b.FailsBackends()
	if faulted && !d.RecoverWithin.Given() {
		b.RecoverWithin = backendRecovery
	}
	switch {
	case d.Backends.Given():
	case b.ServerAudit && b.Upstreams[0].Owned() && !b.remote:
		b.Backends = BackendsReplay
	case named || faulted:
		b.Backends = BackendsLive
	}
	switch {
	case b.Backends == backendsOff && faulted:
		return d.Backends.Errorf("a backend fault needs mcpquake behind the server; remove this, or the fault")
	case b.Backends == "" || b.Backends == backendsOff && (b.Audit == nil || !named):
		b.Backends = ""
	case b.Audit != nil:
		return errors.New("mcpquake never stands behind a gateway; remove --backends, {backend:URL} and the backend faults")
	case b.remote:
		return errors.New("a fleet cannot stand behind a server; remove --backends, {backend:URL} and the backend faults, or run on one machine")
	case !slices.ContainsFunc(servers, func(u Upstream) bool { return len(u.Command) > 0 }):
		return errors.New("mcpquake can stand only behind a server of yours that it starts; give its command after --, or remove --backends and the backend faults")
	}
	return nil
}
