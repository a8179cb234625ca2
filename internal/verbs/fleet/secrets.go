package fleet

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/secret"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
)

var (
	// reference is how a job names a worker's variable. No shell gives this form a meaning, so commands keep their own.
	reference = regexp.MustCompile(`\$\{env:(\w+)\}`)
	// typedReference is how a user may write one, in a header, a variable or a URL.
	typedReference = regexp.MustCompile(`\$\{(\w+)\}`)
	// setting is a value that is no credential, whatever its name: MAX_TOKENS=500, AUTH=off.
	setting = regexp.MustCompile(`(?i)^(\d{0,6}|true|false|on|off|yes|no|none|\{port\})$`)

	urlPassword = regexp.MustCompile(`^([^/?#]*//[^/?#:]*:)([^/?#]*)(@)`)
	urlQuery    = regexp.MustCompile(`([?&][^=&]*=)([^&#]*)()`)
)

// recognisable is the length from which a secret is looked for inside other text.
const recognisable = 8

// concealer takes the secrets out of a scenario, and leaves the names of variables in their place.
type concealer struct {
	// names maps each value in our environment to its variable.
	names map[string]string
	known *strings.Replacer
	// local is true if we start the workers, and so can hand them a secret that has no variable. env holds those.
	local bool
	env   []string
	err   error
}

// conceal returns the variables that local workers need besides our own.
func conceal(sc *scenario.Scenario, local bool) ([]string, error) {
	c := &concealer{names: map[string]string{}, local: local}
	var pairs []string
	environment := os.Environ()
	// The longest first, as one secret may begin with another.
	slices.SortFunc(environment, func(a, b string) int { return cmp.Compare(len(b)-strings.Index(b, "="), len(a)-strings.Index(a, "=")) })
	for _, line := range environment {
		name, value, _ := strings.Cut(line, "=")
		value = strings.TrimSpace(value)
		holdsToken := secret.Named(name) || slices.ContainsFunc(sc.Upstreams, func(u scenario.Upstream) bool { return u.TokenEnv == name || u.ClientSecretEnv == name })
		if !reference.MatchString(refer(name)) {
			continue
		}
		if holdsToken || c.names[value] == "" {
			c.names[value] = name
		}
		if holdsToken && len(value) >= recognisable {
			pairs = append(pairs, value, refer(name))
		}
	}
	c.known = strings.NewReplacer(pairs...)

	for i := range sc.Upstreams {
		u := &sc.Upstreams[i]
		u.Headers, u.Env, u.URL = c.pairs(u.Headers, ":"), c.pairs(u.Env, "="), c.url(u.URL)
		u.Command = c.command(u.Command)
		u.Shown = c.known.Replace(u.Shown)
		for flag, name := range map[string]string{"--token-env": u.TokenEnv, "--client-secret-env": u.ClientSecretEnv} {
			if name != "" && !variableName.MatchString(name) && os.Getenv(name) == "" {
				c.err = fmt.Errorf("%s takes the name of a variable, such as MCP_TOKEN, and this may be the token itself", flag)
			}
		}
	}
	sc.Soak.PprofURL, sc.Repeat = c.url(sc.Soak.PprofURL), c.known.Replace(sc.Repeat)
	rewrite(sc, c.known.Replace)
	return c.env, c.err
}

var variableName = regexp.MustCompile(`^[A-Z_][A-Z0-9_]{0,47}$|^[a-z_]{1,32}$`)

func refer(name string) string { return "${env:" + name + "}" }

func (c *concealer) pairs(lines []string, separator string) (concealed []string) {
	for _, line := range lines {
		name, value, _ := strings.Cut(line, separator)
		concealed = append(concealed, name+separator+c.value(name, value))
	}
	return concealed
}

func (c *concealer) command(words []string) []string {
	words = slices.Clone(words)
	for _, value := range secret.InCommand(words) {
		concealed := c.value("a secret on the server's command line", value)
		for i, word := range words {
			if rest, ends := strings.CutSuffix(word, value); ends && (rest == "" || strings.ContainsAny(rest[len(rest)-1:], "=: ")) {
				words[i] = rest + concealed
			}
		}
	}
	return words
}

func (c *concealer) url(address string) string {
	for _, part := range []*regexp.Regexp{urlPassword, urlQuery} {
		address = part.ReplaceAllStringFunc(address, func(match string) string {
			pieces := part.FindStringSubmatch(match)
			name := strings.Trim(pieces[1], "?&=")
			if part == urlPassword {
				name = "the URL's password"
			}
			return pieces[1] + c.value(name, pieces[2]) + pieces[3]
		})
	}
	return address
}

func (c *concealer) value(name, value string) string {
	value = c.known.Replace(typedReference.ReplaceAllString(value, "$${env:$1}"))
	whole := strings.TrimSpace(value)
	if !secret.Named(name) || reference.MatchString(value) || setting.MatchString(whole) {
		return value
	}
	// Of "Bearer abc", the variable may hold the last word alone.
	for _, token := range []string{whole, whole[strings.LastIndexByte(whole, ' ')+1:]} {
		if variable := c.names[token]; variable != "" {
			return strings.TrimSuffix(strings.TrimRight(value, " \t"), token) + refer(variable)
		}
	}
	if !c.local {
		c.err = fmt.Errorf("the value of %s would be stored in Temporal's history; write '${NAME}' in its place, and set NAME on each worker", text.Line(name, 60))
	}
	variable := fmt.Sprint("MCPQUAKE_FLEET_SECRET_", len(c.env))
	c.env = append(c.env, variable+"="+whole)
	return strings.Replace(value, whole, refer(variable), 1)
}

// rewrite changes every text of the scenario that is used but never shown.
func rewrite(sc *scenario.Scenario, change func(string) string) {
	sc.Soak.PprofURL = change(sc.Soak.PprofURL)
	for i := range sc.Upstreams {
		u := &sc.Upstreams[i]
		u.URL, u.TokenCmd, u.RestartCmd = change(u.URL), change(u.TokenCmd), change(u.RestartCmd)
		for _, list := range [][]string{u.Command, u.Env, u.Headers} {
			for i := range list {
				list[i] = change(list[i])
			}
		}
	}
}

// reveal fills a job's scenario in from this worker's environment, and returns the values that it used.
func reveal(sc *scenario.Scenario) (used *secret.Set, err error) {
	used = new(secret.Set)
	read := func(name string) string {
		value := strings.TrimSpace(os.Getenv(name))
		switch {
		case strings.HasPrefix(strings.ToUpper(name), "TEMPORAL_"):
			err = fmt.Errorf("%s is the worker's own setting, and not for a scenario to read", text.Line(name, 60))
		case value == "":
			err = fmt.Errorf("the environment variable %s is not set there, or is empty", text.Line(name, 60))
		}
		used.Add(value)
		return value
	}
	rewrite(sc, func(written string) string {
		return reference.ReplaceAllStringFunc(written, func(match string) string { return read(reference.FindStringSubmatch(match)[1]) })
	})
	for _, u := range sc.Upstreams {
		if name := cmp.Or(u.TokenEnv, u.ClientSecretEnv); name != "" {
			read(name)
		}
	}
	return used, err
}
