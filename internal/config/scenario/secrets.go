package scenario

import (
	"encoding/base64"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/secret"
	"github.com/mcpquake/mcpquake/internal/base/text"
)

// masked stands for a secret in a command.
const masked = "***"

func stars(string) string { return masked }

// Secrets gathers the values that a server might repeat and that a report must not.
func (sc *Scenario) Secrets() []string {
	values := slices.Concat(secret.Inherited(), sc.Gate.Head.secrets(), secret.In(sc.Gate.BuildCmd))
	for _, u := range sc.Upstreams {
		values = append(values, u.secrets()...)
	}
	if a := sc.Audit; a != nil {
		values = slices.Concat(values, a.Subject.secrets(), secret.In(a.Template), secret.In(a.SetupCmd))
	}
	for _, op := range sc.Mix {
		_, params := op.Request()
		values = append(values, secret.In(params)...)
	}
	for _, j := range sc.Journeys {
		for _, sent := range j.sent() {
			values = append(values, secret.In(sent)...)
		}
		values = append(values, j.secretCells()...)
	}
	return values
}

func (u Upstream) secrets() []string {
	values := append(secret.InCommand(u.Command), os.Getenv(u.TokenEnv), os.Getenv(u.ClientSecretEnv))
	if u.DeployTo != nil {
		values = append(values, u.DeployTo.secrets()...)
	}
	for _, line := range u.Headers {
		name, value, _ := strings.Cut(line, ":")
		values = append(values, secret.InPair(name, value)...)
	}
	for _, line := range u.Env {
		name, value, _ := strings.Cut(line, "=")
		values = append(values, secret.InPair(name, value)...)
	}
	for _, script := range []string{u.TokenCmd, u.RestartCmd, u.DeployCmd} {
		values = append(values, secret.In(script)...)
	}
	return slices.Concat(values, inServerURL(u.URL), inServerURL(u.MetricsURL))
}

var (
	userInfo   = text.Pattern(`^([^/?#]*//)?[^/?#]*@`)
	queryValue = text.Pattern(`([?&][^=&]*=)[^&]*`)
	// pathKey is a part of a path that is too long and too mixed to be a word.
	pathKey = text.Pattern(`/([\w=-]{24,})`)
)

// inServerURL takes no name on trust: hosted servers put their keys anywhere in a URL.
func inServerURL(written string) (values []string) {
	address, err := url.Parse(strings.ReplaceAll(written, portMark, "0"))
	if err != nil {
		return secret.In(written)
	}
	if password, _ := address.User.Password(); password != "" {
		values = append(values, base64.StdEncoding.EncodeToString([]byte(address.User.Username()+":"+password)))
	}
	for _, given := range address.Query() {
		values = append(values, slices.DeleteFunc(given, func(value string) bool { return len(value) < recognisable })...)
	}
	for _, match := range pathKey().FindAllStringSubmatch(address.Path, -1) {
		if key := match[1]; strings.ContainsAny(key, "0123456789") && (strings.ToLower(key) != key || strings.Count(key, "-") < 2 || isHex(key)) {
			values = append(values, key)
		}
	}
	return append(values, secret.In(written)...)
}

// recognisable is the length from which a value of no telling name is taken for a key.
const recognisable = 8

func isHex(s string) bool { return strings.Trim(s, "0123456789abcdef-") == "" }

// maskURL hides the parts of a server's URL where keys are put.
func maskURL(s string) string {
	s = secret.NewSet(inServerURL(s)...).Replace(s, stars)
	return queryValue().ReplaceAllString(userInfo().ReplaceAllString(s, "${1}"+masked+"@"), "${1}"+masked)
}

// sent returns the JSON that a journey sends, with its placeholders.
func (j *Journey) sent() (all []string) {
	for _, answer := range j.Answers {
		all = append(all, answer.Result)
	}
	for step := range j.Requests() {
		_, params := step.Request()
		all = append(all, params)
		for _, answer := range step.Answers {
			all = append(all, answer.Result)
		}
	}
	return all
}

// secretNames returns the placeholders that stand for a secret: by their own name, the path that saves them, or the name that they are sent under.
func (j *Journey) secretNames() (names []string) {
	origins := map[string]string{}
	for _, name := range j.Data.Names {
		origins[name] = ""
	}
	for step := range j.Requests() {
		for name, path := range step.Save {
			origins[name] = path
		}
	}
	sent := j.sent()
	for name, path := range origins {
		// An ordinary word, so that a plain "key" stays ordinary.
		const trial = "placeholder"
		sentAsSecret := func(json string) bool {
			return strings.Contains(json, "{{"+name+"}}") && slices.Contains(secret.In(strings.ReplaceAll(json, "{{"+name+"}}", trial)), trial)
		}
		if secret.InMember(strings.TrimPrefix(name, rowPrefix), trial) || secret.InMember(path, trial) || slices.ContainsFunc(sent, sentAsSecret) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (j *Journey) secretCells() (values []string) {
	for i, name := range j.Data.Names {
		isSecret := slices.Contains(j.Secret, name)
		for _, row := range j.Data.Rows {
			if isSecret {
				values = append(values, gjson.Parse(row[i]).Str)
			} else if strings.ContainsAny(row[i], ":=") {
				values = append(values, secret.In(row[i])...)
			}
		}
	}
	return values
}

// secrets marks what journeys keep secret, and keeps a secret in a URI out of the label of its figures.
func (b *builder) secrets() error {
	label := func(op *Operation) {
		if shown := new(secret.Set).Replace(op.Resource, stars); op.Name == "" && shown != op.Resource {
			op.Name = shown
		}
	}
	for i := range b.Mix {
		label(&b.Mix[i])
	}
	for i := range b.Journeys {
		j := &b.Journeys[i]
		j.Secret = j.secretNames()
		for step := range j.Requests() {
			label(&step.Operation)
		}
	}
	return nil
}
