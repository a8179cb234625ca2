package hostconfig

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/joho/godotenv"

	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

// entry holds the keys that mcpquake honours, under each host's name for them.
type entry struct {
	Type string
	// Transport is another name for Type in some hosts, and an object in others.
	Transport                 any
	Command                   command
	Args                      []scalar
	Cwd, EnvFile              string
	Env, Environment, Headers map[string]scalar
	URL, HTTPURL, ServerURL   string
	HTTPHeaders               map[string]scalar `json:"http_headers"`
	// HeaderVariables and TokenVariable name environment variables.
	HeaderVariables map[string]string `json:"env_http_headers"`
	TokenVariable   string            `json:"bearer_token_env_var"`
}

// scalar is text that people also write as a number or a boolean.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	if strings.ContainsRune(`"[{n`, rune(data[0])) {
		return json.Unmarshal(data, (*string)(s))
	}
	*s = scalar(data)
	return nil
}

// command is a program's name; in opencode, a list that starts with it; and in Zed's older form, an object.
type command struct {
	Path string
	Args []scalar
	Env  map[string]scalar
}

func (c *command) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '[':
		err := json.Unmarshal(data, &c.Args)
		if len(c.Args) > 0 {
			c.Path, c.Args = string(c.Args[0]), c.Args[1:]
		}
		return err
	case '{':
		type fields command
		return json.Unmarshal(data, (*fields)(c))
	}
	return json.Unmarshal(data, &c.Path)
}

func (l listing) read() (Server, error) {
	var e entry
	if err := json.Unmarshal(l.raw, &e); err != nil {
		return Server{}, reword(err)
	}
	transport, err := e.transport()
	if err != nil {
		return Server{}, err
	}
	vars := variables{syntax: l.syntax, place: l.place}
	// Only Copilot says "local" and only Gemini CLI "httpUrl", whatever their file is called.
	if l.syntax == braces && (e.Type == "local" || e.HTTPURL != "") {
		vars.syntax = shell
	}
	server := Server{Name: l.name, Transport: transport}
	if transport == "stdio" {
		err = e.start(&server, &vars)
	} else {
		err = e.connect(&server, &vars)
	}
	server.Notes = append(unhonoured(l.raw), vars.notes...)
	return server, cmp.Or(vars.err, err)
}

func (e entry) start(server *Server, vars *variables) error {
	server.Written, server.Command = e.Command.Path, []string{vars.fill(e.Command.Path)}
	for _, arg := range append(e.Command.Args, e.Args...) {
		server.Written += " " + string(arg)
		server.Command = append(server.Command, vars.fill(string(arg)))
	}
	if e.Cwd != "" || vars.project {
		server.Dir = resolve(vars.workspace, vars.fill(e.Cwd))
	}
	server.Env = map[string]string{}
	if e.EnvFile != "" {
		var err error
		if server.Env, err = readEnvFile(resolve(vars.workspace, vars.fill(e.EnvFile))); err != nil {
			return fmt.Errorf(`"envFile": %w`, err)
		}
	}
	vars.fillAll(server.Env, e.Command.Env, e.Environment, e.Env)
	return nil
}

func (e entry) connect(server *Server, vars *variables) error {
	server.Written, server.URL, server.Headers = e.url(), vars.fill(e.url()), map[string]string{}
	vars.fillAll(server.Headers, e.HTTPHeaders, e.Headers)
	for header, variable := range e.HeaderVariables {
		// Codex leaves such a header out.
		if value := os.Getenv(variable); strings.TrimSpace(value) != "" {
			server.Headers[header] = value
		}
	}
	if e.TokenVariable != "" {
		token, err := vars.lookup("env:" + e.TokenVariable)
		if err != nil {
			return fmt.Errorf(`"bearer_token_env_var" %w`, err)
		}
		server.Headers["Authorization"] = "Bearer " + token
	}
	return nil
}

// resolve makes a path absolute, as the hosts do: from the home folder after ~/, or else from base.
func resolve(base, path string) string {
	if rest, atHome := strings.CutPrefix(path, "~/"); atHome {
		base, _ = os.UserHomeDir()
		path = rest
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(base, path)
}

// The library would expand $NAME inside a password and drop the backslashes of a Windows path. VS Code
// reads only \n and \r as escapes. Text has no NUL, so one can begin what stands for the others.
var (
	shield   = strings.NewReplacer("$", "\x00d", `\n`, `\n`, `\r`, `\r`, "\\\"\n", "\x00b\"\n", `\"`, "\x00b\x00q", `\`, "\x00b")
	unshield = strings.NewReplacer("\x00d", "$", "\x00b", `\`, "\x00q", `"`)
)

func readEnvFile(path string) (map[string]string, error) {
	data, err := yamlfile.ReadText(path)
	if err != nil {
		return nil, err
	}
	env, err := godotenv.Unmarshal(shield.Replace(strings.ReplaceAll(string(data), "\r\n", "\n") + "\n"))
	if _, nameless := env[""]; err != nil || nameless {
		// The library's error quotes the file, secrets and all.
		return nil, fmt.Errorf("%s has a line that is not NAME=value, or a quote that is not closed", path)
	}
	for name, value := range env {
		env[name] = unshield.Replace(value)
	}
	return env, nil
}

func (e entry) url() string { return cmp.Or(e.HTTPURL, e.URL, e.ServerURL) }

// transports gives each host's word for a transport. With "remote" the URL decides.
var transports = map[string]string{"stdio": "stdio", "local": "stdio", "http": "http", "streamable-http": "http", "sse": "sse", "remote": ""}

func (e entry) transport() (transport string, err error) {
	otherName, _ := e.Transport.(string)
	switch written := cmp.Or(e.Type, otherName); {
	case written != "":
		if written, err = yamlfile.Keyword("type", written, slices.Sorted(maps.Keys(transports))...); err != nil {
			return "", err
		}
		transport = transports[written]
	case e.Command.Path != "" && e.url() != "":
		return "", errors.New(`it has both a "command" and a URL; add a "type" to say which to use`)
	case e.Command.Path != "":
		transport = "stdio"
	case e.HTTPURL != "":
		transport = "http"
	case e.url() == "":
		return "", errors.New(`it has neither a "command" nor a "url"; add one, or if an extension starts it, give its command after --`)
	}
	switch {
	case transport == "stdio" && e.Command.Path == "":
		return "", errors.New(`its type is stdio, but it has no "command"; add one`)
	case transport != "stdio" && e.url() == "":
		return "", fmt.Errorf(`its type is %s, but it has no "url"; add one`, cmp.Or(transport, "remote"))
	}
	return transport, nil
}
