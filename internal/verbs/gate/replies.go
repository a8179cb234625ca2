package gate

import (
	"github.com/mcpquake/mcpquake/internal/engine/driver"
)

// mostShapes, of one operation, bounds the memory of a long gate.
const mostShapes = 200

// keepReplies has each driver keep replies or stop, and takes the shapes of those that it kept.
// They come from the calls that are not measured, so comparing them costs no call and no time there.
func (g *gate) keepReplies(on bool) {
	for _, s := range g.sides {
		var kept map[string][]driver.Reply
		// An older driver keeps none, and one that has died is reported by its next slice.
		_ = s.Call("KeepReplies", on, &kept)
		for operation, replies := range kept {
			for _, reply := range replies[:min(len(replies), mostShapes-len(s.shapes[operation]))] {
				s.shapes[operation] = append(s.shapes[operation], shapeOf(reply))
			}
		}
	}
}
