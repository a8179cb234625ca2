// Package hotspot compares the CPU profiles of two builds.
package hotspot

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/results"
)

const (
	mostHotspots = 10
	// A rise is listed if it is so many standard errors of the sampling, and so large a share of head's CPU.
	leastErrors = 3
	leastShare  = 0.02
)

// Frame is a function in a stack.
type Frame struct {
	Function, File string
	// Line is where the function begins.
	Line int64
	// Library is true of the runtime's code and of dependencies.
	Library bool
}

// Stack has its outermost frame first, and at least one.
type Stack struct {
	Frames  []Frame
	Samples int64
}

// Profile is one build under load.
type Profile struct {
	Stacks []Stack
	// CallMS is the CPU that the OS charged for each call. The samples only share it out,
	// since some profilers also count the time in which a thread waited for a CPU.
	CallMS float64
}

// Samples counts them all.
func (p Profile) Samples() (n int64) {
	for _, s := range p.Stacks {
		n += s.Samples
	}
	return n
}

// sampleMS is what one sample adds to a call.
func (p Profile) sampleMS() float64 { return p.CallMS / float64(max(p.Samples(), 1)) }

// function is the same in both builds, though its lines may have moved.
type function struct{ name, file string }

func (f Frame) function() function { return function{f.Function, f.File} }

// nameless is true of "(anonymous)", "<lambda>" and "<genexpr>".
func (f Frame) nameless() bool {
	return f.Function == "(anonymous)" || strings.HasPrefix(f.Function, "<")
}

// charged is the innermost frame of the server's own code, which is where a user can act, or else the innermost.
// One with no name gives way to its caller, if it may be written inside that.
func (s Stack) charged() Frame {
	var own *Frame
	for _, f := range slices.Backward(s.Frames) {
		switch {
		case own == nil && f.Library, f.File == "":
		case own == nil, own.nameless() && f.File == own.File && f.Line <= own.Line:
			own = &f
		default:
			return *own
		}
	}
	return *cmp.Or(own, &s.Frames[len(s.Frames)-1])
}

// Compare returns the functions whose time rose, the largest rise first, and head's tree of calls.
func Compare(base, head Profile) ([]results.Hotspot, []results.Flame) {
	base = withFilesOf(head, base)
	return risen(base, head), flame(base, head)
}

func risen(base, head Profile) (spots []results.Hotspot) {
	before, after := map[function]int64{}, map[function]int64{}
	for _, s := range base.Stacks {
		before[s.charged().function()] += s.Samples
	}
	// Functions that share a name, as those with none do, are shown at the line of the busiest.
	atLine, busiest := map[Frame]int64{}, map[function]Frame{}
	for _, s := range head.Stacks {
		frame := s.charged()
		after[frame.function()] += s.Samples
		atLine[frame] += s.Samples
		if atLine[frame] > atLine[busiest[frame.function()]] {
			busiest[frame.function()] = frame
		}
	}
	baseMS, headMS := base.sampleMS(), head.sampleMS()
	for f, n := range after {
		spot := results.Hotspot{Function: f.name, File: f.file, Line: busiest[f].Line, BaseMS: float64(before[f]) * baseMS, HeadMS: float64(n) * headMS}
		noise := math.Sqrt(spot.BaseMS*baseMS*(1-spot.BaseMS/base.CallMS) + spot.HeadMS*headMS*(1-spot.HeadMS/head.CallMS) + baseMS*baseMS)
		if rise(spot) >= max(leastErrors*noise, leastShare*head.CallMS) {
			spots = append(spots, spot)
		}
	}
	slices.SortFunc(spots, func(a, b results.Hotspot) int {
		return cmp.Or(cmp.Compare(rise(b), rise(a)), cmp.Compare(a.Function, b.Function), cmp.Compare(a.File, b.File))
	})
	return spots[:min(len(spots), mostHotspots)]
}

func rise(spot results.Hotspot) float64 { return spot.HeadMS - spot.BaseMS }
