package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Object is a compact JSON object. It is written as a YAML mapping, as JSON in
// a string, or as @FILE. Numbers, the order of keys and their case are kept.
type Object json.RawMessage

// DecodeNode implements [Decoder].
func (o *Object) DecodeNode(n Node) error {
	if n.isNull() {
		return nil
	}
	var source []byte
	var err error
	path, inFile := strings.CutPrefix(n.yaml.Value, "@")
	switch {
	case !n.IsScalar():
		if source, err = n.JSON(); err != nil {
			return err
		}
	case inFile:
		if source, err = ReadText(n.Path(path)); err != nil {
			return n.Errorf("%w", err)
		}
	default:
		source = []byte(n.yaml.Value)
	}
	const remedy = `write an object like '{"message":"hi"}'`
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(source, new(json.RawMessage))); ok && inFile {
		line := 1 + bytes.Count(source[:max(syntax.Offset-1, 0)], []byte("\n"))
		return n.Errorf("%s:%d: not valid JSON: %w; write one object, with no comments or trailing commas", path, line, syntax)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, source); err != nil {
		return n.Errorf("not valid JSON: %w; %s", err, remedy)
	}
	if compact.Bytes()[0] != '{' {
		return n.Errorf("not a JSON object; %s", remedy)
	}
	*o = compact.Bytes()
	return nil
}

// JSON returns the value as compact JSON.
func (n Node) JSON() (json.RawMessage, error) { return n.appendJSON(nil) }

func (n Node) appendJSON(out []byte) ([]byte, error) {
	var err error
	switch n.yaml.Kind {
	case yaml.SequenceNode:
		out = append(out, '[')
		for _, item := range n.Items() {
			if out, err = item.appendJSON(out); err != nil {
				return nil, err
			}
			out = append(out, ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']'), nil
	case yaml.MappingNode:
		pairs, err := n.Pairs()
		if err != nil {
			return nil, err
		}
		out = append(out, '{')
		for _, pair := range pairs {
			if out, err = pair.Value.appendJSON(append(appendString(out, pair.Key), ':')); err != nil {
				return nil, err
			}
			out = append(out, ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), '}'), nil
	}
	return n.appendScalar(out)
}

var (
	jsonNumber  = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)
	leadingZero = regexp.MustCompile(`^[-+]?0[\d_]`)
)

func (n Node) appendScalar(out []byte) ([]byte, error) {
	written := n.yaml.Value
	if n.InFile() && n.yaml.Style == 0 && jsonNumber.MatchString(written) {
		return append(out, written...), nil
	}
	switch n.yaml.ShortTag() {
	case "!!null", "!!bool", "!!int", "!!float":
		var value any
		if n.yaml.Decode(&value) == nil && !leadingZero.MatchString(written) {
			if encoded, err := json.Marshal(value); err == nil {
				return append(out, encoded...), nil
			}
		}
		return nil, n.Errorf("%s is no JSON number; put quotes around it if it is text", Quote(written))
	}
	return appendString(out, written), nil
}

func appendString(out []byte, s string) []byte {
	buffer := bytes.NewBuffer(out)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // A string always encodes.
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}
