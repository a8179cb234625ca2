package probe

import (
	"errors"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/toolschema"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results/journal"
)

// outputSchemas records what a validator says, so that no result has to be kept in the journal.
func outputSchemas(a *attempt) error {
	tried := false
	note := func(step journal.Step, tool, sent string, err error) {
		tried = true
		answer := bare.Answer{Outcome: journal.OK}
		if err != nil {
			answer = bare.Answer{Outcome: journal.Errored, Text: err.Error()}
		}
		e := a.event(a.check, step, text.Line(a.Scrub(sent), 160), answer)
		e.Probe.Tool = tool
		a.Record(e)
	}
	for _, tool := range a.survey.Entries {
		if tool.Output == "" {
			continue
		}
		schema, err := outputSchema(tool.Output, a.revision)
		if schema == nil && err == nil {
			continue
		}
		note(journal.Trial, tool.Name, "tools/list, which has the tool "+tool.Name, err)
		if err == nil && tool.Works {
			shown := "tools/call " + tool.Shown(tool.Args)
			note(journal.Trial, tool.Name, shown, fits(tool.First, schema))
			note(journal.Called, tool.Name, shown, nil)
		}
	}
	if !tried {
		return cannot{why: "no tool has an outputSchema"}
	}
	return nil
}

// outputSchema returns neither a schema nor an error for one that refers to another document, and may well be valid.
func outputSchema(raw, revision string) (*jsonschema.Schema, error) {
	schema, err := toolschema.Compile([]byte(raw))
	if _, elsewhere := errors.AsType[*jsonschema.LoadURLError](err); elsewhere {
		return nil, nil
	}
	if err == nil && revision != bare.Modern && gjson.Get(raw, "type").Str != "object" {
		err = errors.New(`an outputSchema without "type": "object" at its root: ` + text.Line(raw, 80))
	}
	return schema, err
}

// holdToSchemas has each result of a history held to its tool's outputSchema.
func (p *prober) holdToSchemas() {
	vets := map[string]func(gjson.Result) error{}
	for _, tool := range p.player.Tools {
		raw := tool.Get("outputSchema")
		if !raw.IsObject() {
			continue
		}
		schema, err := outputSchema(raw.Raw, p.revision)
		vets[tool.Get("name").Str] = func(result gjson.Result) error {
			if schema == nil || err != nil {
				return err
			}
			return fits(result, schema)
		}
	}
	listedOn := p.revision
	p.player.Misfit = func(revision, tool string, result gjson.Result) string {
		// A server may list another schema on another revision, and the oldest have no structured results.
		if vets[tool] == nil || revision != listedOn || revision < mcpwire.Structured {
			return ""
		}
		if err := vets[tool](result); err != nil {
			return err.Error()
		}
		return ""
	}
}

func fits(result gjson.Result, schema *jsonschema.Schema) error {
	content, err := jsonschema.UnmarshalJSON(strings.NewReader(result.Get("structuredContent").Raw))
	if err != nil {
		return errors.New("a result with no structuredContent, though the tool has an outputSchema")
	}
	return schema.Validate(content)
}
