package hostconfig

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/tailscale/hujson"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

// maxBrackets bounds the parsers' recursion, which has no limit of its own.
const maxBrackets = 100_000

// listing is an entry that has not been read: a flaw in one is no reason to refuse another.
type listing struct {
	name   string
	raw    json.RawMessage
	syntax syntax
	place
	// elsewhere marks an entry of a project that the working folder is not in.
	elsewhere bool
}

// place is where a file's paths lead.
type place struct {
	// folder holds the file.
	folder, workspace string
	// project is true if the host starts servers in the workspace.
	project bool
}

// placeOf knows that hosts keep a project's file at its top or in a hidden
// folder of it, such as .vscode, and a user's file in or below the home folder.
func placeOf(path string) place {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	p := place{folder: filepath.Dir(path), workspace: filepath.Dir(path)}
	if strings.HasPrefix(filepath.Base(p.folder), ".") {
		p.workspace = filepath.Dir(p.folder)
	}
	home, _ := os.UserHomeDir()
	atTop := filepath.Base(path) == ".mcp.json" || isOpencode(path) && filepath.Base(filepath.Dir(p.folder)) != ".config"
	p.project = (p.workspace != p.folder || atTop) && p.workspace != home
	return p
}

func isOpencode(path string) bool { return strings.HasPrefix(filepath.Base(path), "opencode.") }

// asJSON drops comments, and turns TOML into the same shape.
func asJSON(path string, data []byte) ([]byte, error) {
	switch {
	case bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxBrackets:
		return nil, fmt.Errorf("over the limit of %s objects and lists", text.Number(maxBrackets))
	case len(bytes.TrimSpace(data)) == 0:
		return nil, errors.New("the file is empty")
	case strings.EqualFold(filepath.Ext(path), ".toml"):
		var file map[string]any
		if err := toml.Unmarshal(data, &file); err != nil {
			return nil, fmt.Errorf("not valid TOML: %s", text.Line(strings.TrimPrefix(err.Error(), "toml: "), 200))
		}
		return json.Marshal(file)
	}
	// The parser wants a line comment to end in a newline, even the last.
	data, err := hujson.Standardize(append(slices.Clip(data), '\n'))
	if err != nil {
		return nil, fmt.Errorf("not valid JSON: %s", text.Line(strings.TrimPrefix(err.Error(), "hujson: "), 200))
	}
	return data, nil
}

type section map[string]json.RawMessage

// listingsIn gives the entries in rising order of precedence.
func listingsIn(path string, data []byte) (all []listing, err error) {
	if data, err = asJSON(path, data); err != nil {
		return nil, err
	}
	var file struct {
		MCPServers, Servers, MCP section
		Dotted                   section `json:"mcp.servers"`
		Zed                      section `json:"context_servers"`
		Codex                    section `json:"mcp_servers"`
		Projects                 json.RawMessage
	}
	var nested struct{ MCP struct{ Servers section } }
	if err := cmp.Or(json.Unmarshal(data, &file), json.Unmarshal(data, &nested)); err != nil {
		return nil, reword(err)
	}
	// Beside opencode's servers, "mcp" holds other hosts' settings, which have no type.
	maps.DeleteFunc(file.MCP, func(_ string, raw json.RawMessage) bool {
		var typed struct{ Type string }
		return json.Unmarshal(raw, &typed) != nil || typed.Type == ""
	})
	add := func(entries section, like listing) {
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			like.name, like.raw = name, entries[name]
			all = append(all, like)
		}
	}
	here := placeOf(path)
	shared, underMCP := braces, braces
	// These are the names of Gemini CLI's file and of Copilot's.
	if name := filepath.Base(path); name == "settings.json" || name == "mcp-config.json" {
		shared = shell
	}
	if isOpencode(path) {
		underMCP = opencode
	}
	add(file.Codex, listing{syntax: literal, place: here})
	add(file.Zed, listing{syntax: literal, place: here})
	add(file.MCP, listing{syntax: opencode, place: here})
	add(file.Dotted, listing{syntax: braces, place: here})
	add(nested.MCP.Servers, listing{syntax: underMCP, place: here})
	add(file.Servers, listing{syntax: braces, place: here})
	add(file.MCPServers, listing{syntax: shared, place: here})

	// Only Claude Code keeps servers under "projects"; to other hosts the key means something else.
	var projects map[string]struct{ MCPServers section }
	_ = json.Unmarshal(file.Projects, &projects)
	current := currentProject(slices.Collect(maps.Keys(projects)))
	for _, root := range slices.Sorted(maps.Keys(projects)) {
		add(projects[root].MCPServers, listing{syntax: braces, place: place{here.folder, root, true}, elsewhere: root != current})
	}
	return all, nil
}

// currentProject is the root nearest above the working folder, or "". A project has none of the servers of
// one around it, and neither has a repository or a folder that merely lies below the home folder.
func currentProject(roots []string) string {
	home, _ := os.UserHomeDir()
	for dir, _ := os.Getwd(); ; dir = filepath.Dir(dir) {
		if i := slices.IndexFunc(roots, func(root string) bool { return sameFolder(root, dir) }); i >= 0 {
			return roots[i]
		}
		_, noRepository := os.Stat(filepath.Join(dir, ".git"))
		if parent := filepath.Dir(dir); noRepository == nil || parent == dir || parent == home {
			return ""
		}
	}
}

func sameFolder(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// choose looks at other projects' entries only for what the host would not find from here.
func choose(path string, all []listing, name string) (listing, error) {
	wanted := slices.DeleteFunc(slices.Clone(all), func(l listing) bool { return name != "" && l.name != name })
	if near := slices.DeleteFunc(slices.Clone(wanted), func(l listing) bool { return l.elsewhere }); len(near) > 0 {
		wanted = near
	}
	switch names := namesOf(wanted); {
	case len(all) == 0:
		return listing{}, fmt.Errorf(`%s: no servers here; expected them under "mcpServers", "servers", "mcp", "context_servers" or "mcp_servers"`, path)
	case len(wanted) == 0:
		return listing{}, fmt.Errorf("%s: %w", path, yamlfile.Unknown("server", name, namesOf(all)))
	case len(names) > 1:
		return listing{}, fmt.Errorf("%s has %s; choose one with --server: %s",
			path, text.Count(len(names), "server"), text.Line(strings.Join(names, ", "), 800))
	case len(wanted) > 1 && wanted[0].elsewhere:
		return listing{}, fmt.Errorf("%s: %s have a server %s, such as %s and %s; run mcpquake in the one that you mean", path,
			text.Count(len(wanted), "project"), yamlfile.Quote(names[0]), yamlfile.Quote(wanted[0].workspace), yamlfile.Quote(wanted[1].workspace))
	}
	return wanted[len(wanted)-1], nil
}

func namesOf(listings []listing) (names []string) {
	for _, l := range listings {
		names = append(names, l.name)
	}
	slices.Sort(names)
	return slices.Compact(names)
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
