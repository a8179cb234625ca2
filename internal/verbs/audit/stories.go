package audit

import (
	"path/filepath"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/shell"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/probe"
	"github.com/mcpquake/mcpquake/results"
)

// tell gives each finding its shortest history, and saves that in the folder if there is one.
func tell(checks []results.Check, findings map[string]probe.Finding, sc *scenario.Scenario, folder *results.Folder, transport string) (err error) {
	for i := range checks {
		c := &checks[i]
		found, known := findings[c.Name]
		if !known || c.Verdict != results.Fail && c.Verdict != results.Warn {
			continue
		}
		c.Story = &found.Story
		// The tool that was being called when the server first died may be innocent.
		if c.Name == string(analysis.ServerStaysUp) && found.Tool != "" {
			c.Tools, c.Evidence = []string{found.Tool}, found.Evidence
		}
		if folder == nil || found.File.Check == "" {
			continue
		}
		if c.Steps, err = folder.AddFile(c.Name, results.StepsSuffix, found.File.Encode()); err != nil {
			return err
		}
		if sc.Replay[0] != "" {
			c.Story.Replay = sc.Replay[0] + " " + shell.Join(filepath.Join(folder.Path(), c.Steps)) + sc.Replay[1]
		}
		if transport != scenario.HTTP {
			continue
		}
		if c.Story.Script, err = folder.AddFile(c.Name, results.ScriptSuffix, found.File.Script(c.Summary)); err != nil {
			return err
		}
	}
	return nil
}
