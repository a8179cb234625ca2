package upstream

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpquake/mcpquake/targets/reference"
)

// OwnName is what the built-in server itself calls a tool.
func (s *Server) OwnName(tool string) string {
	if number := s.set.Scenario.Number(s.Index); number > 0 {
		return tool + strconv.Itoa(number)
	}
	return tool
}

// FindTool returns the name under which a gateway lists one of this built-in server's tools, or "".
func (s *Server) FindTool(listed []mcp.Tool, tool string) string {
	if number := s.set.Scenario.Number(s.Index); number > 0 {
		for _, each := range listed {
			if described, _ := json.Marshal(each); strings.Contains(string(described), reference.Tag(tool, number)) {
				return each.Name
			}
		}
	}
	// It must have the prefix that wait has, or it may be a tool of one of the gateway's other servers.
	for _, wait := range listed {
		prefix, ok := strings.CutSuffix(wait.Name, s.OwnName("wait"))
		if !ok || prefix != "" && !strings.ContainsAny(prefix[len(prefix)-1:], "_-.:/") {
			continue
		}
		for _, each := range listed {
			if name := s.OwnName(tool); each.Name == prefix+name || each.Name == prefix+strings.ReplaceAll(name, "-", "_") {
				return each.Name
			}
		}
		break
	}
	return ""
}

// ToolOf returns the own name, without a number, of the tool that a gateway lists as name; or "" if it is not this server's.
func (s *Server) ToolOf(listed []mcp.Tool, name string) string {
	if s.builtIn == nil {
		return ""
	}
	for _, tool := range reference.ToolNames() {
		if s.FindTool(listed, tool) == name {
			return tool
		}
	}
	return ""
}
