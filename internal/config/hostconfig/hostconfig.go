// Package hostconfig reads one server out of the configuration file of an MCP host.
package hostconfig

import (
	"fmt"

	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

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
	// Notes name what the host would act on and mcpquake does not.
	Notes []string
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
	listings, err := listingsIn(path, data)
	if err != nil {
		return Server{}, fmt.Errorf("%s: %w", path, err)
	}
	chosen, err := choose(path, listings, name)
	if err != nil {
		return Server{}, err
	}
	server, err := chosen.read()
	if err != nil {
		return Server{}, fmt.Errorf("%s: server %s: %w", path, yamlfile.Quote(chosen.name), err)
	}
	return server, nil
}
