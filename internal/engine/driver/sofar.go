package driver

import "github.com/mcpquake/mcpquake/loadgen"

// Sofar gives the figures by name of the load that is under way.
func (s *service) Sofar(_ None, b *loadgen.Breakdown) error {
	if peek := s.peek.Load(); peek != nil {
		*b = (*peek)()
	}
	return nil
}
