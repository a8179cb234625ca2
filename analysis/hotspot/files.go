package hotspot

import (
	"maps"
	"slices"
	"strings"
)

// withFilesOf renames the files that only base has after their twins in head: two builds lie in two places.
func withFilesOf(head, base Profile) Profile {
	ours, theirs := functionsByFile(base), functionsByFile(head)
	unmatched := slices.DeleteFunc(slices.Sorted(maps.Keys(theirs)), func(file string) bool { return ours[file] != nil })
	twins := map[string]string{}
	for file, functions := range ours {
		if theirs[file] != nil {
			continue
		}
		best := []int{0, 0}
		for _, other := range unmatched {
			likeness := []int{sharedEnding(file, other), sharedNames(functions, theirs[other])}
			if slices.Compare(likeness, best) > 0 {
				best, twins[file] = likeness, other
			}
		}
	}
	base.Stacks = slices.Clone(base.Stacks)
	for i, s := range base.Stacks {
		frames := slices.Clone(s.Frames)
		for j, f := range frames {
			if twin, found := twins[f.File]; found {
				frames[j].File = twin
			}
		}
		base.Stacks[i].Frames = frames
	}
	return base
}

func functionsByFile(p Profile) map[string]map[string]bool {
	files := map[string]map[string]bool{}
	for _, s := range p.Stacks {
		for _, f := range s.Frames {
			if files[f.File] == nil {
				files[f.File] = map[string]bool{}
			}
			files[f.File][f.Function] = true
		}
	}
	return files
}

// sharedEnding counts the parts with which both paths end.
func sharedEnding(a, b string) (n int) {
	as, bs := strings.Split(a, "/"), strings.Split(b, "/")
	for n < min(len(as), len(bs)) && as[len(as)-1-n] == bs[len(bs)-1-n] {
		n++
	}
	return n
}

func sharedNames(a, b map[string]bool) (n int) {
	for name := range a {
		if b[name] {
			n++
		}
	}
	return n
}
