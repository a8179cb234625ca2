package upstream

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/targets"
)

// Defaults is the load that a server gets when the user asks for none.
type Defaults struct {
	// Timed is for the arms that are only timed, and Tapped for the chaos arm.
	Timed, Tapped loadgen.Stage
	// SustainedRate is for a run of any length.
	SustainedRate float64
}

// UsersDefaults are lighter and longer than the built-in server's, since a user's may be slow to spawn.
var UsersDefaults = Defaults{loadgen.Stage{Concurrency: 8, Duration: 6 * time.Second}, loadgen.Stage{Concurrency: 32, Duration: 10 * time.Second}, 50}

// DefaultsFor goes by the scenario's first server.
func DefaultsFor(sc *scenario.Scenario) Defaults {
	if sc.Upstreams[0].BuiltIn() && sc.Audit == nil {
		calls := crowd(sc.Upstreams[0].Transport, targets.ListenBacklog())
		return Defaults{loadgen.Stage{Concurrency: 32, Duration: 3 * time.Second}, loadgen.Stage{Concurrency: calls, Duration: 8 * time.Second}, 200}
	}
	return UsersDefaults
}

// crowd is how many calls the built-in server has in flight under faults. After a restart they all connect anew,
// and a listen queue that is shorter than the pool's burst of dials, as on Windows and macOS, would turn some away.
func crowd(transport string, backlog int) int {
	const most, dialsAtOnce = 2048, 256
	if backlog < dialsAtOnce && transport != scenario.Stdio {
		return max(backlog, UsersDefaults.Tapped.Concurrency)
	}
	return most
}

// CallLength is how long the built-in server takes over the calls that are chosen for it.
type CallLength int

const (
	// Instant calls are for comparing latency.
	Instant CallLength = iota
	// Short calls last long enough for a fault to find some in flight.
	Short
	// Long calls keep thousands in flight.
	Long
)

// DefaultArgs returns the arguments of a tool that was named without any, or nil.
func (s *Server) DefaultArgs(tool string) json.RawMessage {
	if s.builtIn == nil {
		return nil
	}
	return json.RawMessage(builtInArgs[tool])
}

// PlainTool is the built-in server's tool that answers at once.
const PlainTool = "echo"

var builtInArgs = map[string]string{
	"echo":   `{"message":"{{id}}"}`,
	"wait":   `{"ms":100,"message":"{{id}}"}`,
	"effect": `{"key":"{{id}}"}`,
	"bytes":  `{"n":1024}`,
}

// builtInMix has the reply stream open in half of its slow calls.
func (s *Server) builtInMix(tools []mcp.Tool, length CallLength) []scenario.Operation {
	renamed := func(tool string) string { return cmp.Or(s.FindTool(tools, tool), s.OwnName(tool)) }
	if length == Instant {
		return []scenario.Operation{{Tool: renamed(PlainTool), Args: json.RawMessage(builtInArgs[PlainTool]), Weight: 1}}
	}
	wait := map[CallLength]string{Short: `"ms":20,"jitter_ms":160`, Long: `"ms":100,"jitter_ms":700`}[length]
	return []scenario.Operation{
		{Tool: renamed("wait"), Args: json.RawMessage(`{` + wait + `,"message":"{{id}}"}`), Weight: 1},
		{Tool: renamed("wait"), Args: json.RawMessage(`{` + wait + `,"message":"{{id}}","stream":true}`), Weight: 1},
	}
}

// ListTools is a sentence for an error about a tool.
func ListTools(tools []mcp.Tool) string {
	const shown = 60
	if len(tools) == 0 {
		return "It lists no tools."
	}
	var names []string
	for _, tool := range tools[:min(len(tools), shown)] {
		names = append(names, text.Line(tool.Name, 60))
	}
	if len(tools) > shown {
		names = append(names, fmt.Sprintf("and %d more", len(tools)-shown))
	}
	return "Its tools: " + strings.Join(names, ", ")
}
