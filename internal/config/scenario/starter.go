package scenario

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/template"
	"github.com/mcpquake/mcpquake/internal/base/text"
)

// Starter is a first scenario for a server, and what to tell the user about it.
type Starter struct {
	Text   []byte
	Advice []string
}

// Offer is a tool as a first scenario has it. Args is a JSON object.
type Offer struct {
	Name, Description, Args string
	Optional                []string
	// Remark says why it should not be enabled as it is.
	Remark  string
	Enabled bool
}

// OfferedStep is a call in a first journey.
type OfferedStep struct {
	Tool, Args string
	Save       map[string]string
}

// Starter writes the text of the scenario file at path, for the server that
// the flags chose. Sc is what they built.
func (f *Flags) Starter(path string, sc *Scenario, tools []Offer, journey []OfferedStep) (Starter, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return Starter{}, err
	}
	w := &starterWriter{dir: dir}
	repeat := shellLine([]string{"mcpquake", "run", path})
	w.comment("A scenario for mcpquake. Flags win over these keys. Run it with:")
	w.comment(repeat)
	w.server(f.settings, sc.Upstreams[0])
	w.WriteString("\n")
	w.comment("What to call, each in proportion to its weight. The arguments are made up")
	w.comment("from the schemas, so put real values in. In a string, {{id}} becomes a")
	w.comment("value unique to the call.")
	w.WriteString("mix:\n")
	// One slow tool in a mix would soon hold every caller, so only one is enabled.
	for _, tool := range tools {
		w.tool(tool)
	}
	w.journey(journey)
	if sc.Upstreams[0].URL != "" && !sc.Upstreams[0].Owned() {
		w.WriteString(remoteLoad)
	} else {
		w.WriteString(localLoad)
	}
	w.WriteString(verdictKeys)

	advice := []string{fmt.Sprintf("Wrote %s, with %s.", path, text.Count(len(tools), "tool"))}
	if i := slices.IndexFunc(tools, func(t Offer) bool { return t.Enabled }); i >= 0 {
		advice = append(advice, "It calls "+text.Line(tools[i].Name, 60)+"; uncomment others to mix them in.")
	} else {
		advice = append(advice, "No read-only tool worked that is safe to load: uncomment one that you may call many times.")
	}
	advice = append(advice, w.exports()...)
	return Starter{w.Bytes(), append(advice, "Check the arguments, then run: "+repeat)}, w.err
}

const (
	firstJourney = `
# Real traffic is many agents, each with a session of its own. For that, delete
# the mix and uncomment this journey; rate and concurrency then count agents.
# 'mcpquake record' writes journeys from a real host's sessions.

# journeys:
#   - name: first
#     think: 200ms..1s   # after each call
#     steps:
#       - list: tools
`
	localLoad = `
# The load. Without these keys, the run chooses it.
# rate: 200         # calls a second, in an open loop
# concurrency: 32   # or calls in flight, in a closed loop
# duration: 10s     # for each arm

# These replace the default faults. 'mcpquake list faults' shows all kinds.
# faults:
#   - kill,count=2
#   - cancel,share=10%
`
	remoteLoad = `
# The load. Others may rely on this server, so it starts gently.
rate: 10            # calls a second
duration: 10s       # for each arm

# A server that mcpquake does not start gets no faults unless you ask.
# faults:
#   - cancel,share=10%
`
	verdictKeys = `
# The run fails unless these hold.
# assert:
#   - p99<100ms
#   - errors<1%
`
)

// starterWriter keeps its first error.
type starterWriter struct {
	bytes.Buffer
	dir       string
	variables []string
	err       error
}

// comment keeps a server's text on one line, so that it cannot become YAML.
func (w *starterWriter) comment(s string) { w.WriteString(commentLine("", s)) }

func commentLine(indent, s string) string {
	printable := strings.Map(func(r rune) rune {
		if r == '\uFEFF' || r == '\uFFFE' || r == '\uFFFF' {
			return ' '
		}
		return r
	}, s)
	return indent + "# " + text.Line(printable, 78-len(indent)) + "\n"
}

// encode gives a value as YAML with each line behind a prefix.
func (w *starterWriter) encode(prefix string, value any) {
	var encoded bytes.Buffer
	encoder := yaml.NewEncoder(&encoded)
	encoder.SetIndent(2)
	if err := encoder.Encode(value); err != nil && w.err == nil {
		w.err = fmt.Errorf("cannot write the scenario: %w", err)
	}
	for line := range bytes.Lines(encoded.Bytes()) {
		w.WriteString(prefix + string(line))
	}
}

// quoted is text that the encoder keeps on one line, with its line breaks
// escaped: YAML knows more of them than \n, and any would end a comment.
type quoted string

var needsNoQuotes = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func (q quoted) MarshalYAML() (any, error) {
	if needsNoQuotes.MatchString(string(q)) {
		return string(q), nil
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: strings.ToValidUTF8(string(q), "?")}, nil
}

func quoteAll(value any) any {
	switch v := value.(type) {
	case string:
		return quoted(v)
	case []any:
		for i := range v {
			v[i] = quoteAll(v[i])
		}
	case map[string]any:
		object := map[quoted]any{}
		for key, item := range v {
			object[quoted(key)] = quoteAll(item)
		}
		return object
	case json.Number:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: v.String()}
	}
	return value
}

// arguments is nil for an object with no members.
func arguments(raw string) any {
	if args, _ := content.Decode(raw).(map[string]any); len(args) > 0 {
		return quoteAll(args)
	}
	return nil
}

// journey writes, as a comment, one that lists the tools and makes the calls that worked.
func (w *starterWriter) journey(steps []OfferedStep) {
	w.WriteString(firstJourney)
	for _, step := range steps {
		written := struct {
			Tool quoted            `yaml:"tool"`
			Args any               `yaml:"args,omitempty"`
			Save map[quoted]quoted `yaml:"save,omitempty"`
		}{quoted(template.Escape(step.Tool)), arguments(step.Args), map[quoted]quoted{}}
		for name, path := range step.Save {
			written.Save[quoted(name)] = quoted(path)
		}
		w.encode("#       ", []any{written})
	}
}

// tool writes one entry of the mix.
func (w *starterWriter) tool(tool Offer) {
	w.WriteString("\n")
	if strings.TrimSpace(tool.Description) != "" {
		w.WriteString(commentLine("  ", tool.Description))
	}
	if len(tool.Optional) > 0 {
		w.WriteString(commentLine("  ", "Optional arguments: "+strings.Join(tool.Optional, ", ")))
	}
	if tool.Remark != "" {
		w.WriteString(commentLine("  ", tool.Remark))
	}
	prefix := "  # "
	if tool.Enabled {
		prefix = "  "
	}
	entry := struct {
		Tool   quoted `yaml:"tool"`
		Args   any    `yaml:"args,omitempty"`
		Weight int    `yaml:"weight"`
	}{quoted(tool.Name), arguments(tool.Args), 1}
	w.encode(prefix, []any{entry})
}
