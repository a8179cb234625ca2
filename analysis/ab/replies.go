package ab

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat/combin"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
)

// Trait is one thing that is true of a reply: what is at Path is of Kind.
type Trait struct{ Path, Kind string }

// Shape has each trait of one reply, with the length of a list or a text.
type Shape map[Trait]int

// Replies are one build's, by operation.
type Replies map[string][]Shape

const (
	// byChance is how unlikely it must be that two equal builds would differ so.
	byChance = 0.001
	// shortText is a length that says nothing: "9" becomes "10".
	shortText      = 20
	mostDeviations = 10
)

// RepliesAgree warns if head's replies lack what all of base's have, or all have what none of base's has.
func RepliesAgree(base, head Replies) results.Check {
	check := results.Check{Name: "replies-agree", Rule: "Head's replies have the shape of base's, apart from what varies among base's own."}
	var judged, thin, differing []string
	var replies int
	for _, name := range slices.Sorted(maps.Keys(base)) {
		b, h := base[name], head[name]
		if chance(len(h), len(b), len(h)) > byChance {
			thin = append(thin, name)
			continue
		}
		judged, replies = append(judged, name), replies+len(h)
		found := deviations(b, h)
		if len(found) > 0 {
			differing = append(differing, name)
		}
		for _, line := range found {
			check.Evidence = append(check.Evidence, name+": "+line)
		}
	}
	switch {
	case len(differing) > 0:
		check.Verdict, check.Evidence = results.Warn, check.Evidence[:min(len(check.Evidence), mostDeviations)]
		check.Summary = "head's replies differ from base's in " + strings.Join(differing, ", ")
		check.Tools = differing
		check.Harm = "The builds may not be doing the same work, so head can look quick because it does less."
		check.Fix = "If the change is not meant, mend it and gate again."
	case len(judged) == 0:
		check.Verdict, check.Summary = results.Skipped, "too few replies were seen to compare them"
	default:
		check.Verdict, check.Summary = results.Pass, "head has base's shape in "+text.Count(replies, "reply")
		if len(thin) > 0 {
			check.Summary += "; too few were seen of " + strings.Join(thin, ", ")
		}
	}
	return check
}

// chance is that of so many odd replies all falling to head, if each could as well have been base's.
func chance(odd, base, head int) float64 {
	ways := func(n int) float64 { return combin.LogGeneralizedBinomial(float64(n), float64(odd)) }
	return math.Exp(ways(head) - ways(base+head))
}

// sizes has, for each trait, its size in each reply that has it, smallest first.
func sizes(shapes []Shape) map[Trait][]int {
	all := map[Trait][]int{}
	for _, shape := range shapes {
		for trait, size := range shape {
			all[trait] = append(all[trait], size)
		}
	}
	for _, list := range all {
		slices.Sort(list)
	}
	return all
}

// deviations says nothing of what lies inside a part that it has named.
func deviations(base, head []Shape) (lines []string) {
	before, after := sizes(base), sizes(head)
	traits := slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))
	slices.SortFunc(traits, func(a, b Trait) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(len(before[b]), len(before[a])), cmp.Compare(a.Kind, b.Kind))
	})
	var named []string
	for _, t := range traits {
		if slices.ContainsFunc(named, func(outer string) bool { return within(t.Path, outer) }) {
			continue
		}
		b, h, line := before[t], after[t], ""
		always := len(b) == len(base)
		switch lacking := len(head) - len(h); {
		case always && chance(lacking, len(base), len(head)) <= byChance:
			line = fmt.Sprintf("%s is %s in all %d of base's replies, and %s in %d of head's %d", t.Path, t.Kind, len(base), instead(t, after), lacking, len(head))
		case len(b) == 0 && len(h) == len(head):
			line = fmt.Sprintf("%s is %s in all %d of head's replies, and in none of base's %d", t.Path, t.Kind, len(head), len(base))
		case always && len(h) > 0 && shrank(t, b[0], h[len(h)/2]) && chance(below(h, b[0]), len(b), len(h)) <= byChance:
			line = fmt.Sprintf("%s is %s with a length of %d or more in base's replies, and of about %d in head's", t.Path, t.Kind, b[0], h[len(h)/2])
		default:
			continue
		}
		lines, named = append(lines, line), append(named, t.Path)
	}
	return lines
}

func within(path, outer string) bool {
	return path == outer || strings.HasPrefix(path, outer+".") || strings.HasPrefix(path, outer+"[")
}

func below(sorted []int, limit int) int {
	n, _ := slices.BinarySearch(sorted, limit)
	return n
}

// shrank is true of a usual size that is at most half of base's least.
func shrank(t Trait, least, usual int) bool {
	return least > 0 && 2*usual <= least && (t.Kind != "text" || least >= shortText || usual == 0)
}

// instead is what else head has at the trait's path.
func instead(t Trait, head map[Trait][]int) string {
	var kinds []string
	for other := range head {
		if other.Path == t.Path && other != t {
			kinds = append(kinds, other.Kind)
		}
	}
	slices.Sort(kinds)
	return cmp.Or(strings.Join(kinds, " or "), "missing")
}
