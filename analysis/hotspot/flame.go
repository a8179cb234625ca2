package hotspot

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mcpquake/mcpquake/results"
)

// The tree leaves out what would be too narrow to see, or too deep to read.
const (
	narrowest = 0.005
	deepest   = 100
)

type node struct {
	results.Hotspot
	callees map[function]*node
}

func (n *node) callee(f Frame) *node {
	if n.callees[f.function()] == nil {
		n.callees[f.function()] = &node{results.Hotspot{Function: f.Function, File: f.File, Line: f.Line}, map[function]*node{}}
	}
	return n.callees[f.function()]
}

func (n *node) add(p Profile, time func(*node) *float64) {
	each := p.sampleMS()
	for _, s := range p.Stacks {
		at := n
		for _, f := range s.Frames[:min(len(s.Frames), deepest)] {
			at = at.callee(f)
			*time(at) += float64(s.Samples) * each
		}
	}
}

func (n *node) list(depth int, least float64) (flames []results.Flame) {
	widestFirst := func(a, b *node) int {
		return cmp.Or(cmp.Compare(b.HeadMS, a.HeadMS), cmp.Compare(a.Function, b.Function), cmp.Compare(a.File, b.File))
	}
	for _, callee := range slices.SortedFunc(maps.Values(n.callees), widestFirst) {
		if callee.HeadMS > least {
			flames = append(flames, results.Flame{Hotspot: callee.Hotspot, Depth: depth})
			flames = append(flames, callee.list(depth+1, least)...)
		}
	}
	return flames
}

func flame(base, head Profile) []results.Flame {
	root := &node{callees: map[function]*node{}}
	root.add(head, func(n *node) *float64 { return &n.HeadMS })
	root.add(base, func(n *node) *float64 { return &n.BaseMS })
	return root.list(0, narrowest*head.CallMS)
}
