package probe

import (
	"errors"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/toolschema"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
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
		schema, err := toolschema.Compile([]byte(tool.Output))
		// A schema that refers to another document may well be valid.
		if _, elsewhere := errors.AsType[*jsonschema.LoadURLError](err); elsewhere {
			continue
		}
		if err == nil && a.revision != bare.Modern && gjson.Get(tool.Output, "type").Str != "object" {
			err = errors.New(`an outputSchema without "type": "object" at its root: ` + text.Line(tool.Output, 80))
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

func fits(result gjson.Result, schema *jsonschema.Schema) error {
	content, err := jsonschema.UnmarshalJSON(strings.NewReader(result.Get("structuredContent").Raw))
	if err != nil {
		return errors.New("a result with no structuredContent, though the tool has an outputSchema")
	}
	return schema.Validate(content)
}
