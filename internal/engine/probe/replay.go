package probe

// This file saves a finding's history, and plays a saved one.

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/toolargs"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/explore"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Finding is a check's shortest history, fit to be saved.
type Finding struct {
	File  explore.File
	Story results.Story
	// Tool is the one that shows it by itself, if any, and Evidence what it then gave.
	Tool     string
	Evidence []string
}

// folderMark stands for the temporary folder in which paths are made up.
const folderMark = "{{folder}}"

func (p *prober) findings() map[string]Finding {
	all := map[string]Finding{}
	for name, found := range p.explorer.Findings() {
		file := explore.File{Check: name, History: play.History{Revision: found.Revision, Steps: slices.Clone(found.Steps), ThenConnect: found.ThenConnect}}
		for i, step := range file.Steps {
			file.Steps[i].Args = p.portable(&file, step.Tool, step.Args, 0)
		}
		evidence := strings.Split(p.Scrub(strings.Join(found.Check.Evidence, "\n")), "\n")
		all[name] = Finding{file, found.Story, found.GuiltyTool(), evidence}
	}
	return all
}

// portable takes out of a tool's arguments what came from earlier replies, and adds the lookups that get it again.
func (p *prober) portable(file *explore.File, tool string, args json.RawMessage, depth int) json.RawMessage {
	const deepest = 6
	if len(args) == 0 {
		return nil
	}
	tree := content.Decode(args)
	if e := p.survey.Entry(tool); e != nil {
		for _, id := range slices.Concat(e.Args.Borrowed(), p.otherIDs) {
			if len(e.Args.Borrowed()) == 0 || content.Canonical(replaced(content.Decode(args), content.Canonical(id.Value), nil)) == content.Canonical(content.Decode(args)) {
				continue
			}
			i := slices.IndexFunc(file.Lookups, func(l explore.Lookup) bool { return l.Tool == id.Tool && l.Path == id.Path })
			if source := p.survey.Entry(id.Tool); i < 0 && source != nil && depth < deepest {
				lookup := explore.Lookup{Tool: id.Tool, Path: id.Path, Args: p.portable(file, id.Tool, source.Args.JSON(), depth+1)}
				i = len(file.Lookups)
				lookup.Name = fmt.Sprint("found", i+1)
				file.Lookups = append(file.Lookups, lookup)
			}
			tree = replaced(tree, content.Canonical(id.Value), fmt.Sprintf("{{found%d}}", i+1))
		}
	}
	return json.RawMessage(p.Scrub(strings.ReplaceAll(string(content.Encode(tree)), inJSON(p.folder), folderMark)))
}

// inJSON is a text as it stands between a string's quotes.
func inJSON(words string) string { return string(bytes.Trim(content.Encode(words), `"`)) }

func replaced(tree any, old string, with any) any {
	switch node := tree.(type) {
	case map[string]any:
		for key, value := range node {
			node[key] = replaced(value, old, with)
		}
	case []any:
		for i, value := range node {
			node[i] = replaced(value, old, with)
		}
	default:
		if content.Canonical(node) == old {
			return with
		}
	}
	return tree
}

// Replay plays a saved history until its finding shows, and at most three times.
func Replay(ctx context.Context, opts Options, file *explore.File) (Met, error) {
	const tries = 3
	for _, step := range file.Steps {
		if step.User >= opts.Set.Users() {
			return Met{}, scenario.Usagef("the steps are of %d users; add --users %[1]d and --token-cmd", step.User+1)
		}
	}
	p, err := newProber(opts)
	if err != nil {
		return Met{}, err
	}
	defer p.close()
	if p.folder, err = toolargs.NewFolder(); err != nil {
		return Met{}, err
	}
	defer os.RemoveAll(p.folder)
	if p.server.Spec.Protocol == "auto" {
		p.server.Spec.Protocol = file.Revision
	}
	if _, err := p.shakeHands(ctx); err != nil {
		return p.Met, err
	}
	p.player.Newcomer = file.ThenConnect && !p.server.Stdio()
	for try := 0; try < tries && len(p.explorer.Findings()) == 0 && p.Obstacle == "" && ctx.Err() == nil; try++ {
		if try > 0 && p.ours() == nil {
			p.player.Fresh()
		}
		p.Began(file.Check)
		if err := p.replayOnce(ctx, file); err != nil {
			p.Obstacle = text.Line("the steps could not all be played: "+p.Scrub(err.Error()), 300)
		}
	}
	p.Findings = map[string]Finding{}
	for name, found := range p.explorer.Findings() {
		p.Findings[name] = Finding{Story: found.Story}
	}
	return p.Met, ctx.Err()
}

func (p *prober) replayOnce(ctx context.Context, file *explore.File) error {
	steps, err := p.lookUp(ctx, file)
	if err != nil {
		return err
	}
	run := p.player.Begin(ctx, p.revision)
	run.PlayAll(steps...)
	p.explorer.Keep(run)
	// A server may have been mended by no longer offering what went wrong.
	mended := func(why error) bool { return errors.Is(run.Obstacle(), why) }
	if slices.ContainsFunc([]error{play.ErrNoStream, play.ErrNoSessions, play.ErrNoEventIDs, play.ErrNoDelete, play.ErrExited}, mended) || len(p.explorer.Findings()) > 0 {
		return nil
	}
	return run.Obstacle()
}

// lookUp lists the tools and makes the file's lookups, in a history that is not judged, and returns the steps filled in.
func (p *prober) lookUp(ctx context.Context, file *explore.File) (steps, error) {
	run := p.player.Rehearsal(ctx, p.revision)
	defer run.Abandon()
	if !run.Play(open).OK() {
		return nil, run.Obstacle()
	}
	c := run.Session(play.First)
	limited, cancel := context.WithTimeout(ctx, p.sc.Timeout)
	defer cancel()
	p.player.Tools, _ = c.List(limited, "tools")
	p.holdToSchemas()
	p.player.NoPing = !run.Do(c, run.Light()).OK() && len(p.player.Tools) > 0
	pairs := []string{folderMark, inJSON(p.folder)}
	fill := func(args json.RawMessage) json.RawMessage {
		return json.RawMessage(strings.NewReplacer(pairs...).Replace(string(args)))
	}
	for _, lookup := range file.Lookups {
		answer := run.Call(c, play.Step{Do: journal.DoCall, Tool: lookup.Tool, Args: fill(lookup.Args)})
		value := content.Of("tools/call", answer.Result).At(lookup.Path)
		if !answer.OK() || lookup.Path == "" || !value.Exists() {
			return nil, fmt.Errorf("%s gave nothing at %q for {{%s}}; write a value in its place", lookup.Tool, lookup.Path, lookup.Name)
		}
		pairs = append(pairs, `"{{`+lookup.Name+`}}"`, value.Raw)
	}
	filled := slices.Clone(file.Steps)
	for i, step := range filled {
		if step.Tool != "" && !p.player.Tool(step.Tool).Exists() {
			return nil, fmt.Errorf("the server has no tool %q", step.Tool)
		}
		filled[i].Args = fill(step.Args)
	}
	return filled, nil
}
