package driver

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/template"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/marker"
	"github.com/mcpquake/mcpquake/pool"
)

// script is the journeys, made ready to play. It deals each new agent its part.
type script struct {
	plan     *Plan
	journeys []journey
	labels   labels
	// vanished counts through the current load.
	vanished atomic.Int64

	mu     sync.Mutex // guards the fields below
	agents int64
	// taken counts the rows that each data file has given.
	taken map[string]int
	// focused, if set, is dealt in place of any journey.
	focused *journey
}

type journey struct {
	*scenario.Journey
	index     int
	steps     []step
	upstreams []int
	// answers has the journey's own and, for a request that cannot be tied to a call, the first of each kind that a step has.
	answers answers
	// below is the sum of the weights up to and including this one.
	below float64
}

type step struct {
	*scenario.Step
	// figures is its index among the labels.
	figures int
	// request has no method in a step that sends nothing.
	request                  pool.Request
	params, expect, contains template.Template
	answers                  answers
	branches                 []step
	// listed is the member of the result that holds a list's items.
	listed string
	// ownToken is true if the params have a progress token of the user's.
	ownToken bool
}

// handshakeFigures is the handshake's index among the labels.
const handshakeFigures = 0

func newScript(plan *Plan) *script {
	s := &script{plan: plan, labels: labels{scenario.Handshake}, taken: map[string]int{}}
	var weights float64
	for i := range plan.Journeys {
		j := journey{Journey: &plan.Journeys[i], index: i}
		weights += j.Weight
		j.steps, j.below = s.prepare(j.Steps), weights
		known := scenario.Answers{}
		for _, request := range slices.Backward(slices.Collect(j.Requests())) {
			j.upstreams = append(j.upstreams, request.Upstream)
			maps.Copy(known, request.Answers)
		}
		maps.Copy(known, j.Answers)
		j.answers, j.upstreams = prepareAnswers(known), slices.Compact(slices.Sorted(slices.Values(j.upstreams)))
		s.journeys = append(s.journeys, j)
	}
	return s
}

var listMembers = map[string]string{"tools/list": "tools", "resources/list": "resources", "prompts/list": "prompts", "resources/templates/list": "resourceTemplates"}

func (s *script) prepare(written []scenario.Step) (steps []step) {
	for i := range written {
		st := step{Step: &written[i]}
		if method, params := st.Request(); method != "" {
			st.figures, st.listed, st.answers = s.labels.index(st.Label()), listMembers[method], prepareAnswers(st.Answers)
			st.request, st.ownToken = pool.Request{Method: method, Idempotent: st.Idempotent}, gjson.Get(params, "_meta.progressToken").Exists()
			if !strings.Contains(st.Tool, "{{") {
				st.request.Name = st.Tool
			}
			if s.plan.Observed {
				// It comes first, as the arguments may quote the marker of an earlier call.
				params = withMeta(params, markerMember)
			}
			// The protocol has only strings in a resource's URI and in a prompt's arguments.
			st.params = template.Parse(params, method != "resources/read" && method != "prompts/get")
			st.expect, st.contains = template.Parse(st.Expect, true), template.Parse(st.Contains, false)
		}
		st.branches = s.prepare(st.Parallel)
		steps = append(steps, st)
	}
	return steps
}

// deal gives the next agent its number, journey and row. They follow from the seed, whichever goroutine asks.
func (s *script) deal() (number int64, j *journey, row []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.agents++
	last := len(s.journeys) - 1
	draw := marker.Draw(s.agents, s.plan.Seed) * s.journeys[last].below
	j = &s.journeys[sort.Search(last, func(i int) bool { return draw < s.journeys[i].below })]
	j = cmp.Or(s.focused, j)
	if rows := j.Data.Rows; len(rows) > 0 {
		row = rows[rowOfShard(s.taken[j.Data.File], len(rows), s.plan.Shard, max(s.plan.Shards, 1))]
		s.taken[j.Data.File]++
	}
	return s.agents, j, row
}

// skipRows passes over those that other arms have used.
func (s *script) skipRows(taken map[string]int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.taken, taken)
}

func (s *script) rowsTaken() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.taken)
}

// rowOfShard keeps the shards to rows of their own, also when they wrap round, if there are enough.
func rowOfShard(nth, rows, shard, shards int) int {
	if rows < shards {
		return (shard + nth) % rows
	}
	own := (rows - shard + shards - 1) / shards
	return shard + nth%own*shards
}

// ramp spreads the first agents over half a journey, so that they arrive at twice the rate of those that follow.
func (s *script) ramp() time.Duration { return s.plan.Journeys.Pauses() / 2 }

func (s *script) names() (names []string) {
	for _, j := range s.journeys {
		names = append(names, j.Name)
	}
	return names
}
