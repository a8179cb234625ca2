// Package hostconfig reads one server out of the mcp.json of an MCP host.
package hostconfig

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

// maxBrackets bounds the parser's recursion, which has no limit of its own.
const maxBrackets = 100_000

// Server is one entry, with its variables filled in. It has a Command or a URL.
type Server struct {
	Name string
	// Written is the command or the URL as the file has it, so without the
	// secrets that its variables hold.
	Written string
	Command []string
	Env     map[string]string
	Dir     string
	URL     string
	Headers map[string]string
	// Transport is stdio, http or sse, or "" for a URL whose entry does not say.
	Transport string
}

// Load reads the server of that name, or the only one if name is "".
func Load(path, name string) (Server, error) {
	data, err := yamlfile.ReadText(path)
	if err != nil {
		return Server{}, err
	}
	return parse(path, data, name)
}

func parse(path string, data []byte, name string) (Server, error) {
	entries, err := entriesIn(path, data)
	if err != nil {
		return Server{}, err
	}
	names := slices.Sorted(maps.Keys(entries))
	switch _, exact := entries[name]; {
	case len(names) == 0:
		return Server{}, fmt.Errorf(`%s: no servers here; expected them under "mcpServers", "servers" or "mcp.servers"`, path)
	case name == "" && len(names) > 1:
		return Server{}, fmt.Errorf("%s has %s; choose one with --server: %s",
			path, text.Count(len(names), "server"), text.Line(strings.Join(names, ", "), 800))
	case name == "":
		name = names[0]
	case !exact:
		return Server{}, fmt.Errorf("%s: %w", path, yamlfile.Unknown("server", name, names))
	}
	server, err := readEntry(path, entries[name])
	if err != nil {
		return Server{}, fmt.Errorf("%s: server %s: %w", path, yamlfile.Quote(name), err)
	}
	server.Name = name
	return server, nil
}

// entriesIn leaves the entries unread: a flaw in one is no reason to refuse another.
func entriesIn(path string, data []byte) (map[string]json.RawMessage, error) {
	if bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxBrackets {
		return nil, fmt.Errorf("%s: over the limit of %s objects and lists", path, text.Number(maxBrackets))
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, fmt.Errorf("%s: the file is empty", path)
	}
	// The parser wants a line comment to end in a newline, even the last.
	data, err := hujson.Standardize(append(slices.Clip(data), '\n'))
	if err != nil {
		return nil, fmt.Errorf("%s: not valid JSON: %s", path, text.Line(strings.TrimPrefix(err.Error(), "hujson: "), 200))
	}
	var file struct {
		MCPServers map[string]json.RawMessage
		Servers    map[string]json.RawMessage
		Dotted     map[string]json.RawMessage `json:"mcp.servers"`
		MCP        struct{ Servers map[string]json.RawMessage }
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, fmt.Errorf("%s: %w", path, reword(err))
	}
	entries := map[string]json.RawMessage{}
	for _, section := range []map[string]json.RawMessage{file.Dotted, file.MCP.Servers, file.Servers, file.MCPServers} {
		maps.Copy(entries, section)
	}
	return entries, nil
}

// entry holds the keys that hosts share. Any other is ignored.
type entry struct {
	Type string
	// Transport is another name for Type in some hosts, and an object in others.
	Transport               any
	Command, Cwd            string
	Args                    []scalar
	Env, Headers            map[string]scalar
	URL, HTTPURL, ServerURL string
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

func readEntry(path string, raw json.RawMessage) (Server, error) {
	var e entry
	if err := json.Unmarshal(raw, &e); err != nil {
		return Server{}, reword(err)
	}
	transport, err := e.transport()
	if err != nil {
		return Server{}, err
	}
	vars := variables{workspace: workspaceOf(path)}
	server := Server{Transport: transport}
	if transport != "stdio" {
		server.Written = e.url()
		server.URL, server.Headers = vars.fill(e.url()), vars.fillAll(e.Headers)
		return server, vars.err
	}
	server.Written, server.Command = e.Command, []string{vars.fill(e.Command)}
	for _, arg := range e.Args {
		server.Written += " " + string(arg)
		server.Command = append(server.Command, vars.fill(string(arg)))
	}
	server.Env, server.Dir = vars.fillAll(e.Env), vars.fill(e.Cwd)
	if server.Dir != "" && !filepath.IsAbs(server.Dir) {
		server.Dir = filepath.Join(vars.workspace, server.Dir)
	}
	return server, vars.err
}

func (e entry) url() string { return cmp.Or(e.HTTPURL, e.URL, e.ServerURL) }

func (e entry) transport() (transport string, err error) {
	otherName, _ := e.Transport.(string)
	switch written := cmp.Or(e.Type, otherName); {
	case written != "":
		if transport, err = yamlfile.Keyword("type", written, "stdio", "http", "streamable-http", "sse"); err != nil {
			return "", err
		}
		transport = strings.TrimPrefix(transport, "streamable-")
	case e.Command != "" && e.url() != "":
		return "", errors.New(`it has both a "command" and a URL; add a "type" to say which to use`)
	case e.Command != "":
		transport = "stdio"
	case e.HTTPURL != "":
		transport = "http"
	case e.url() == "":
		return "", errors.New(`it has neither a "command" nor a "url"; add one`)
	}
	switch {
	case transport == "stdio" && e.Command == "":
		return "", errors.New(`its type is stdio, but it has no "command"; add one`)
	case transport != "stdio" && e.url() == "":
		return "", fmt.Errorf(`its type is %s, but it has no "url"; add one`, transport)
	}
	return transport, nil
}

// workspaceOf is the project that a file belongs to. Editors keep the file in
// a hidden folder of the project, such as .vscode.
func workspaceOf(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	dir := filepath.Dir(path)
	if strings.HasPrefix(filepath.Base(dir), ".") {
		return filepath.Dir(dir)
	}
	return dir
}

// reword takes Go's type names out of a decoding error.
func reword(err error) error {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	wanted := cmp.Or(map[string]string{"string": "a string", "slice": "a list"}[mismatch.Type.Kind().String()], "an object")
	if mismatch.Field == "" {
		return fmt.Errorf("expected %s, but found a JSON %s", wanted, mismatch.Value)
	}
	return fmt.Errorf("%s: expected %s, but found a JSON %s", yamlfile.Quote(strings.ToLower(mismatch.Field)), wanted, mismatch.Value)
}
