package yamlfile

import (
	"fmt"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// Node is one value, and where it was written.
type Node struct {
	yaml *yaml.Node
	// origin is a file's path, or the place of a value that came from no file.
	origin string
	dir    string
	key    string
}

// Decoder is a type that reads itself, perhaps from more than one form.
type Decoder interface {
	DecodeNode(Node) error
}

// Text makes a node of a value from outside a file, such as a flag's, so that
// the same types can read it.
func Text(place, value string) Node {
	return Node{yaml: &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}, origin: place}
}

// InFile reports whether the value was read from a file.
func (n Node) InFile() bool { return n.dir != "" }

// Dir is the absolute path of the file's folder, or "" outside a file.
func (n Node) Dir() string { return n.dir }

// Path resolves a path against the file's folder.
func (n Node) Path(path string) string {
	if filepath.IsAbs(path) || !n.InFile() {
		return path
	}
	return filepath.Join(n.dir, path)
}

// Place is the start of a message about the value: "run.yaml:4: rate".
func (n Node) Place() string {
	place := n.origin
	if n.InFile() {
		place = fmt.Sprintf("%s:%d", n.origin, n.yaml.Line)
	}
	if n.key != "" {
		place += ": " + text.Line(n.key, 60)
	}
	return place
}

// Errorf makes an error that starts with the value's place.
func (n Node) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", n.Place(), fmt.Errorf(format, args...))
}

// IsScalar reports whether the value is neither a list nor a mapping.
func (n Node) IsScalar() bool { return n.yaml.Kind == yaml.ScalarNode }

// IsMapping reports whether the value has keys.
func (n Node) IsMapping() bool { return n.yaml.Kind == yaml.MappingNode }

func (n Node) isNull() bool { return n.IsScalar() && n.yaml.ShortTag() == "!!null" }

// Scalar returns a single value as it was written.
func (n Node) Scalar() (string, error) {
	switch {
	case n.isNull() && n.yaml.Value == "":
		return "", n.Errorf("the value is missing; give one, or remove the line")
	case n.IsMapping() && n.yaml.Style&yaml.FlowStyle != 0:
		return "", n.Errorf("expected a single value; put quotes around text that starts with {")
	case !n.IsScalar():
		return "", n.Errorf("expected a single value, not a list or keys")
	}
	return n.yaml.Value, nil
}

// Mapping makes a node, in this value's place, of keys and values in turn. It
// lets a short form such as "kill,count=2" be read like the long one.
func (n Node) Mapping(keysAndValues ...string) Node {
	mapping := &yaml.Node{Kind: yaml.MappingNode, Line: n.yaml.Line}
	for _, s := range keysAndValues {
		mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: s, Line: n.yaml.Line})
	}
	return n.child(mapping, n.key)
}

func (n Node) child(y *yaml.Node, key string) Node {
	if y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	return Node{yaml: y, origin: n.origin, dir: n.dir, key: key}
}

// Items returns a list's items. Any other value is a list of one.
func (n Node) Items() []Node {
	if n.isNull() {
		return nil
	}
	if n.yaml.Kind != yaml.SequenceNode {
		return []Node{n}
	}
	items := make([]Node, len(n.yaml.Content))
	for i, item := range n.yaml.Content {
		items[i] = n.child(item, n.key)
	}
	return items
}

// Pair is one entry of a mapping.
type Pair struct {
	Key   string
	Value Node
	at    Node
}

// Pairs returns a mapping's entries in order, then those merged in with <<.
func (n Node) Pairs() ([]Pair, error) {
	if n.isNull() {
		return nil, nil
	}
	if !n.IsMapping() {
		return nil, n.Errorf("expected lines of the form `key: value`, with a plain space after the colon")
	}
	var pairs, merged []Pair
	lines := map[string]int{}
	for i := 0; i+1 < len(n.yaml.Content); i += 2 {
		key := n.child(n.yaml.Content[i], "")
		name := key.yaml.Value
		value := n.child(n.yaml.Content[i+1], name)
		if !key.IsScalar() {
			return nil, key.Errorf(`a key must be plain text; put quotes around text that starts with {, as in "{{id}}"`)
		}
		if key.InFile() && key.yaml.Style == 0 && strings.TrimSpace(name) != name {
			// YAML takes such indentation for part of the key, and so puts it a level too high.
			return nil, key.Errorf("the key %s has an odd space beside it; %s", Quote(name), plainSpaces)
		}
		if line, seen := lines[name]; seen {
			return nil, duplicate(key, line)
		}
		lines[name] = key.yaml.Line
		if key.yaml.ShortTag() != "!!merge" {
			pairs = append(pairs, Pair{name, value, key})
			continue
		}
		for _, source := range value.Items() {
			more, err := source.Pairs()
			if err != nil {
				return nil, err
			}
			merged = append(merged, more...)
		}
	}
	for _, pair := range merged {
		if _, seen := lines[pair.Key]; !seen {
			lines[pair.Key] = pair.at.yaml.Line
			pairs = append(pairs, pair)
		}
	}
	return pairs, nil
}

func duplicate(key Node, firstLine int) error {
	if key.yaml.Line == firstLine {
		return key.Errorf("the key %s is set twice; keep one of them", Quote(key.yaml.Value))
	}
	return key.Errorf("the key %s is already set on line %d; keep one of them", Quote(key.yaml.Value), firstLine)
}

// At is a value that remembers where it was given, for later messages.
type At[T any] struct {
	Value T
	Node  Node
}

// DecodeNode implements [Decoder].
func (a *At[T]) DecodeNode(n Node) error {
	a.Node = n
	return n.Decode(&a.Value)
}

// Given reports whether the value was written at all.
func (a At[T]) Given() bool { return a.Node.yaml != nil }

// Or returns the value if it was given, and otherwise the fallback.
func (a At[T]) Or(fallback T) T {
	if a.Given() {
		return a.Value
	}
	return fallback
}

// Errorf makes an error that starts with the value's place.
func (a At[T]) Errorf(format string, args ...any) error { return a.Node.Errorf(format, args...) }
