package scenario

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
	"github.com/mcpquake/mcpquake/internal/config/hostconfig"
)

// headers and environment are written as a mapping, or as a list of the lines
// that their flags take. No message quotes a value: it may be a secret.
type (
	headers     []string
	environment []string
)

func (h *headers) DecodeNode(n yamlfile.Node) error {
	return readPairs(n, ":", "'Name: value'", h.add)
}

func (e *environment) DecodeNode(n yamlfile.Node) error {
	return readPairs(n, "=", "NAME=value", e.add)
}

func readPairs(n yamlfile.Node, separator, form string, add func(name, value string) error) error {
	addFilled := func(at yamlfile.Node, name, value string) (err error) {
		if at.InFile() {
			value, err = hostconfig.Expand(value)
		}
		if err == nil {
			err = add(strings.TrimSpace(name), value)
		}
		if err != nil {
			return at.Errorf("%w", err)
		}
		return nil
	}
	for _, item := range n.Items() {
		if item.IsScalar() {
			line, _ := item.Scalar()
			name, value, found := strings.Cut(line, separator)
			if !found && item.InFile() && strings.Contains(line, ":") {
				return item.Errorf("there is no %q; write it as %s, or as NAME: value with a plain space, not a no-break one", separator, form)
			}
			if !found {
				return item.Errorf("there is no %q; write it as %s", separator, form)
			}
			if err := addFilled(item, name, value); err != nil {
				return err
			}
			continue
		}
		pairs, err := item.Pairs()
		if err != nil {
			return err
		}
		for _, pair := range pairs {
			value, err := pair.Value.Scalar()
			if err != nil {
				return err
			}
			if err := addFilled(pair.Value, pair.Key, value); err != nil {
				return err
			}
		}
	}
	return nil
}

var ownHeaders = []string{"content-length", "transfer-encoding", "mcp-session-id", "mcp-protocol-version"}

func (h *headers) add(name, value string) error {
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		return errors.New("the name is not one that a header can have; write it like 'X-Api-Key: value'")
	case !httpguts.ValidHeaderFieldValue(value):
		return fmt.Errorf("the value of %s holds a line break or a control character; remove it", name)
	case slices.Contains(ownHeaders, strings.ToLower(name)):
		return fmt.Errorf("mcpquake sets %s itself; remove it", name)
	}
	*h = append(*h, name+": "+strings.TrimSpace(value))
	return nil
}

func (e *environment) add(name, value string) error {
	if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
		return errors.New("an environment cannot hold this; write it as NAME=value")
	}
	*e = append(*e, name+"="+value)
	return nil
}

// latest keeps the last line for each name, so that a flag wins over a file.
func latest(lines []string, nameOf func(string) string) []string {
	var kept []string
	seen := map[string]bool{}
	for _, line := range slices.Backward(lines) {
		if name := nameOf(line); !seen[name] {
			seen[name] = true
			kept = append(kept, line)
		}
	}
	slices.Reverse(kept)
	return kept
}

func headerName(line string) string {
	name, _, _ := strings.Cut(line, ":")
	return strings.ToLower(name)
}

func variableName(line string) string {
	name, _, _ := strings.Cut(line, "=")
	return name
}
