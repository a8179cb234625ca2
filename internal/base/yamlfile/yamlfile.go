// Package yamlfile reads the YAML files that people write into structs,
// strictly, with errors that give the file and the line.
//
// A field's key is its `yaml:"name"` tag; `alias:"other"` adds a second name,
// and an embedded struct lends its keys. Keys match in any letter case, with
// hyphens, underscores or neither. Fields may be strings, booleans, numbers,
// time.Duration, pointers, slices (one item may stand for a list of one), maps
// with string keys, structs, json.RawMessage (any value), [Object], [At], or
// implement [Decoder] or encoding.TextUnmarshaler.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// The limits hold for a document with its aliases expanded.
const (
	MaxDepth    = 100
	MaxValues   = 1_000_000
	maxExpanded = 4 * MaxBytes
)

// Read decodes the file at path into the value that into points to.
func Read(path string, into any) error {
	data, err := ReadText(path)
	if err != nil {
		return err
	}
	return Decode(path, data, into)
}

// Decode is Read for a file whose content is at hand.
func Decode(path string, data []byte, into any) error {
	data, err := toUTF8(path, data)
	if err != nil {
		return err
	}
	root, err := parse(path, data)
	if err != nil {
		return err
	}
	if err := new(budget).spend(root, root, 0); err != nil {
		return err
	}
	return root.Decode(into)
}

func parse(path string, data []byte) (Node, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return Node{}, err
	}
	var root Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root.yaml == nil:
			return Node{}, fmt.Errorf("%s: the file is empty, or all comments", path)
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return Node{}, syntaxError(path, data, err)
		}
		switch next := (Node{yaml: document.Content[0], origin: path, dir: dir}); {
		case next.isNull():
		case root.yaml != nil:
			return Node{}, next.Errorf("a second YAML document starts here; keep one in each file")
		default:
			root = next
		}
	}
}

var libraryPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

const unfence = "remove the ``` lines of the Markdown around it"

const plainSpaces = "replace the no-break or wide spaces, which come with text copied from a page, with plain ones"

// slips are the causes of a syntax error that are hard to see in an editor, or
// to guess from the parser's words.
var slips = []struct {
	pattern *regexp.Regexp
	remedy  string
}{
	{regexp.MustCompile("(?m)^```"), unfence},
	{regexp.MustCompile(`(?m)^ *\t[ \t]*[^\s#]`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`(?m)(^ *-?|:)[^\PZ ]`), plainSpaces},
}

func syntaxError(path string, data []byte, err error) error {
	cause, remedy := err.Error(), "check the indentation, and put quotes around text with : # { or @ in it"
	if match := libraryPrefix.FindStringSubmatch(cause); match != nil {
		cause = cause[len(match[0]):]
		path = strings.TrimSuffix(path+":"+match[1], ":")
	}
	for _, slip := range slips {
		if slip.pattern.Match(data) {
			remedy = slip.remedy
			break
		}
	}
	return fmt.Errorf("%s: not valid YAML: %s; %s", path, text.Line(cause, 200), remedy)
}

// budget measures a document as if its aliases were written out. An alias that
// contains itself runs into the limit on depth.
type budget struct{ values, bytes int }

func (b *budget) spend(root, n Node, depth int) error {
	b.values++
	b.bytes += len(n.yaml.Value)
	switch {
	case depth > MaxDepth:
		return n.Errorf("nested deeper than the limit of %d levels", MaxDepth)
	case b.values > MaxValues || b.bytes > maxExpanded:
		return fmt.Errorf("%s: over the limit of %s values or %d MiB, counting what aliases expand to",
			root.origin, text.Number(MaxValues), maxExpanded>>20)
	case n.yaml.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.yaml.ShortTag(), "!!"):
		return n.Errorf("the YAML tag %s means nothing here; put quotes around text that starts with !", Quote(n.yaml.Tag))
	}
	for _, child := range n.yaml.Content {
		if err := b.spend(root, n.child(child, ""), depth+1); err != nil {
			return err
		}
	}
	return nil
}
