package upstream

import (
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/targets"
)

// contain hands a server's containers, if its command runs any, to the keeper.
func (s *Server) contain() (err error) {
	s.Spec.Command, err = s.set.Keeper.Contain(targets.Command{Argv: s.Spec.Command, Env: s.Spec.Env, Dir: s.Spec.Dir}, s.Stdio())
	return err
}

// takesSIGTERM is true of a container on any system.
func takesSIGTERM(u scenario.Upstream) bool {
	return targets.NoSIGTERM() == nil || targets.RunsContainer(u.Command)
}
