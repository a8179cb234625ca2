package survey

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/leave"
	"github.com/mcpquake/mcpquake/internal/base/toolargs"
	"github.com/mcpquake/mcpquake/internal/base/toolschema"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
)

// Offers describes the tools for a first scenario, with a journey of those that worked. Neither holds anything from a reply.
// The one that is enabled is usual, if that is given, and else the lightest.
func (s *Survey) Offers(usual string) (offers []scenario.Offer, journey []scenario.OfferedStep) {
	// A scenario asks for load, so nothing that is known to reach another machine is put in unseen.
	safe := func(e *Entry) bool { return e.Works && !e.Writes() && !e.Args.Temporary() && !s.Gate.Reaches(e.Name) }
	enabled := s.Best(func(e *Entry) bool { return safe(e) && len(e.Args.Borrowed()) == 0 && (usual == "" || e.Name == usual) })
	for _, e := range s.Entries {
		offer := scenario.Offer{Name: e.Name, Description: e.Description, Args: s.portable(e.Args.Shown()), Optional: e.Optional(), Enabled: e == enabled}
		switch {
		case e.Refusal != nil && e.Refusal.Kind != leave.Capped:
			offer.Remark = "Not marked read-only. Uncomment it only if it is safe to call many times."
		case s.Gate.Reaches(e.Name):
			offer.Remark = "It reaches another machine, which a run would put under load."
		case !e.Works:
			offer.Remark = "These arguments did not work. Put real ones in."
		case len(e.Args.Borrowed()) > 0:
			offer.Remark = "It worked with an id from another tool's reply, as in the journey below."
		}
		offers = append(offers, offer)
	}
	return offers, s.journey(func(e *Entry) bool {
		return safe(e) && !slices.ContainsFunc(e.Args.Borrowed(), func(id toolargs.ID) bool { return id.Path == "" })
	})
}

// portable takes out the name of the survey's folder, which is gone.
func (s *Survey) portable(args string) string {
	if s.Folder == "" {
		return args
	}
	return strings.ReplaceAll(args, strings.ReplaceAll(s.Folder, `\`, `\\`), "/path/to")
}

// journey has the longest chains first, since those are what a mix cannot do.
func (s *Survey) journey(fit func(*Entry) bool) (steps []scenario.OfferedStep) {
	const most = 6
	ends := s.Working()
	slices.SortStableFunc(ends, func(a, b *Entry) int { return len(s.Chain(b)) - len(s.Chain(a)) })
	place, names := map[string]int{}, map[[2]string]string{}
	save := func(id toolargs.ID) string {
		key := [2]string{id.Tool, id.Path}
		if names[key] == "" {
			words := toolschema.Words(strings.Split(id.Path, "@")[0])
			names[key] = fmt.Sprint(strings.Join(append(words[max(len(words)-2, 0):], "from"), "_"), "_step", place[id.Tool]+2)
			for steps[place[id.Tool]].Save[names[key]] != "" {
				names[key] += "b"
			}
			steps[place[id.Tool]].Save[names[key]] = id.Path
		}
		return "{{" + names[key] + "}}"
	}
	for _, end := range ends {
		chain := append(s.Chain(end), end)
		if len(steps) >= most || slices.ContainsFunc(chain, func(e *Entry) bool { return !fit(e) }) {
			continue
		}
		for _, e := range chain {
			if _, taken := place[e.Name]; !taken {
				place[e.Name] = len(steps)
				args := string(e.Args.Referring(save).JSON())
				steps = append(steps, scenario.OfferedStep{Tool: e.Name, Args: args, Save: map[string]string{}})
			}
		}
	}
	return steps
}
