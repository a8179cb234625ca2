package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/template"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
	"github.com/mcpquake/mcpquake/internal/config/datafile"
)

const (
	maxJourneys   = 100
	maxBranches   = 100
	defaultAgents = 10
)

// rowPrefix begins the placeholder of a column.
const rowPrefix = "row."

func (b *builder) journeys() error {
	d := b.document
	switch {
	case !d.Journeys.Given():
		return nil
	case byFlag(d.Tool) || byFlag(d.Resources):
		b.note(d.Journeys, "not used, because flags say what to call")
		return nil
	case len(d.Journeys.Value) == 0:
		return d.Journeys.Errorf("the list is empty; add a journey with its steps, or remove this")
	case len(d.Journeys.Value) > maxJourneys:
		return d.Journeys.Errorf("over the limit of %s; use fewer", text.Count(maxJourneys, "journey"))
	}
	err := cmp.Or(
		refuse("the journeys already say what to call; put this in a step", d.Mix, d.Tool, d.Args, d.Resources, on(d.Idempotent)),
		refuse("this is about one long session, and each agent of a journey has its own; remove it", d.Subscribe, d.IdleTTL, d.MaxEntries))
	if err != nil {
		return err
	}
	requests := 0
	for i, item := range d.Journeys.Value {
		j, err := b.journey(item, fmt.Sprint("journey-", i+1))
		if err != nil {
			return err
		}
		if slices.ContainsFunc(b.Journeys, func(other Journey) bool { return other.Name == j.Name }) {
			return item.Errorf("two journeys are named %s; rename one", yamlfile.Quote(j.Name))
		}
		n := len(slices.Collect(j.Requests()))
		if n == 0 {
			return item.Errorf("this journey sends nothing; give it steps, such as: steps: [{list: tools}]")
		}
		if requests += n; requests > maxOperations {
			return item.Errorf("over the limit of %s; use fewer", text.Count(maxOperations, "step"))
		}
		b.Journeys = append(b.Journeys, j)
	}
	if b.verb != gate {
		b.Rows = new(RowCount)
	}
	if b.Rate == 0 && b.Concurrency == 0 && len(b.Stages) == 0 && b.verb&(capacity|gate) == 0 {
		if b.Poisson {
			return b.document.Arrivals.Errorf(noArrivals)
		}
		b.Concurrency = max(defaultAgents, d.Shard.Value.count)
	}
	return nil
}

// scope is what the steps of one journey can refer to, as they are read in order.
type scope struct {
	*builder
	written journey
	saved   []string
	// columns holds the placeholders that read the data, and firstUses where each first stands.
	columns   []string
	firstUses []given
}

func (b *builder) journey(item at[journey], fallbackName string) (j Journey, err error) {
	w := item.Value
	s := &scope{builder: b, written: w}
	j = Journey{Name: strings.Join(strings.Fields(string(w.Name.Or(word(fallbackName)))), " "), Weight: float64(w.Weight.Or(1)),
		Vanish: float64(w.Vanish.Value), Listen: w.Listen.Or(true)}
	if j.Vanish > 1 {
		return j, w.Vanish.Errorf("that is more than all of them; give at most 100%%")
	}
	for _, written := range w.Steps.Value {
		step, err := s.step(written)
		if err != nil {
			return j, err
		}
		j.Steps = append(j.Steps, step)
	}
	if j.Answers, err = s.answers(w.Answers); err != nil {
		return j, err
	}
	j.Data, err = s.data()
	return j, err
}

func (s *scope) step(item at[step]) (Step, error) {
	w := item.Value
	w.Think.Value = w.Think.Or(s.written.Think.Value)
	step, err := s.branch(w.branch, item, w.Parallel.Given() || w.Think.Given())
	switch n := len(w.Parallel.Value); {
	case err != nil:
		return step, err
	case w.Parallel.Given() && step.Label() != "":
		return step, item.Errorf("a step is one request, or several under parallel; move this one into that list")
	case w.Parallel.Given() && (n == 0 || n > maxBranches):
		return step, w.Parallel.Errorf("list from 1 to %d steps here", maxBranches)
	}
	// A branch cannot count on what the others save.
	saves := slices.Collect(maps.Keys(step.Save))
	for _, written := range w.Parallel.Value {
		branch, err := s.branch(written.Value, written, false)
		if err != nil {
			return step, err
		}
		for name := range branch.Save {
			if slices.Contains(saves, name) {
				return step, written.Value.Save.Errorf("two of these steps save %s at once; rename one", yamlfile.Quote(name))
			}
			saves = append(saves, name)
		}
		step.Parallel = append(step.Parallel, branch)
	}
	if len(saves) > 0 && step.Repeat.Min == 0 {
		return step, w.Repeat.Errorf(neverSaves)
	}
	s.saved = append(s.saved, saves...)
	return step, nil
}

const neverSaves = "a step that may not run cannot save; repeat it at least once"

var savedName = text.Pattern(`^[\pL_][\pL\d_-]*$`)

// branch reads one request with its checks or, if it may be empty and is, only its pause and its repeats.
func (s *scope) branch(w branch, where given, mayBeEmpty bool) (step Step, err error) {
	step = Step{Think: Range[time.Duration](w.Think.Value), Repeat: Range[int](w.Repeat.Or(times{1, 1}))}
	if mayBeEmpty && len(w.kinds()) == 0 {
		return step, refuse("this is about one request, and the step has none of its own; move it to one that has",
			w.Args, w.Params, w.Name, w.Idempotent, w.Upstream, w.Save, w.Expect, w.Contains, w.ExpectError, w.Answers.Elicitation, w.Answers.Sampling, w.Answers.Roots)
	}
	if step.Operation, err = w.operation(where); err != nil {
		return step, err
	}
	step.Place = where.Errorf("").Error()
	if step.Upstream, err = s.upstreamOf(w, where); err != nil {
		return step, err
	}
	if step.Answers, err = s.answers(w.Answers); err != nil {
		return step, err
	}
	step.Expect, step.ExpectError, step.Save = string(w.Expect.Value), w.ExpectError.Value, map[string]string{}
	if w.Contains.Given() {
		step.Contains = jsonString(string(w.Contains.Value))
	}
	for _, name := range slices.Sorted(maps.Keys(w.Save.Value)) {
		path := w.Save.Value[name]
		step.Save[name] = string(path.Value)
		switch bad := content.CheckPath(step.Save[name]); {
		case name == CallID || name == AgentID:
			return step, path.Errorf("{{%s}} already stands for a unique text; save this under another name, such as order_%[1]s", name)
		case !savedName().MatchString(name):
			return step, path.Errorf("a name is made of letters, digits, - and _; rename it")
		case bad != nil:
			return step, path.Errorf("%s is %w", yamlfile.Quote(step.Save[name]), bad)
		case step.Repeat.Min == 0:
			return step, w.Repeat.Errorf(neverSaves)
		}
	}
	return step, cmp.Or(
		s.use(jsonString(step.Tool), w.Tool), s.use(jsonString(string(w.Prompt.Value)), w.Prompt), s.use(jsonString(step.Resource), w.Resource),
		s.use(string(w.Args.Value), w.Args), s.use(string(w.Params.Value), w.Params), s.use(step.Expect, w.Expect), s.use(step.Contains, w.Contains))
}

func (s *scope) upstreamOf(w branch, where given) (int, error) {
	if !w.Upstream.Given() {
		w.Upstream = s.written.Upstream
	}
	indexes, err := s.upstreamsNamed(w.Upstream)
	if err != nil {
		return 0, err
	}
	if len(indexes) > 1 {
		return 0, where.Errorf("there are several servers; say which with upstream, here or on the journey")
	}
	return indexes[0], nil
}

// use checks the placeholders in a JSON value.
func (s *scope) use(json string, where given) error {
	for _, name := range template.Parse(json, false).Names() {
		switch {
		case name == CallID || name == AgentID || slices.Contains(s.saved, name) || slices.Contains(s.columns, name):
		case !strings.HasPrefix(name, rowPrefix):
			return where.Errorf("%w (an earlier step must save it; to send the braces themselves, write {{{{)",
				yamlfile.Unknown("name", name, append([]string{CallID, AgentID, rowPrefix + "COLUMN"}, s.saved...)))
		case !s.written.Data.Given():
			return where.Errorf("{{%s}} needs rows; give the journey a file, as in data: rows.csv", text.Line(name, 60))
		default:
			s.columns, s.firstUses = append(s.columns, name), append(s.firstUses, where)
		}
	}
	return nil
}

func (s *scope) data() (data Data, err error) {
	file := s.written.Data
	if !file.Given() {
		return data, nil
	}
	data = Data{File: nearby(file.Value), Names: s.columns}
	if len(s.columns) == 0 {
		s.note(file, "not used, because no step has a {{row.COLUMN}}")
		_, err = yamlfile.ReadText(data.File)
	} else {
		var columns []string
		for _, name := range s.columns {
			columns = append(columns, strings.TrimPrefix(name, rowPrefix))
		}
		data.Rows, err = datafile.Read(data.File, columns)
		if missing, ok := errors.AsType[*datafile.MissingColumn](err); ok {
			return data, s.firstUses[slices.Index(columns, missing.Name)].Errorf("%w", err)
		}
	}
	if err != nil {
		return data, file.Errorf("%w", err)
	}
	return data, nil
}

// noteStrayPlaceholders is for the mix, where only {{id}} is filled in.
func (b *builder) noteStrayPlaceholders(op Operation, where given) {
	_, params := op.Request()
	if names := template.Parse(strings.ReplaceAll(params, "{{"+CallID+"}}", ""), false).Names(); len(names) > 0 {
		b.note(where, fmt.Sprintf("{{%s}} is sent as it is written; outside journeys, only {{id}} is filled in", text.Line(names[0], 60)))
	}
}
