package gate

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/base/secret"
	"github.com/mcpquake/mcpquake/internal/base/shell"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/internal/verbs/gate/checkout"
	"github.com/mcpquake/mcpquake/targets"
)

// trees makes the two builds of --base-ref, in the keeper's folder, which goes even if the run is killed.
type trees struct {
	sc     *scenario.Scenario
	keeper *targets.Keeper
	repo   *checkout.Repository
	// dir is where the server runs, from the repository's root.
	dir string
	// roots are the ways in which a command may spell that root.
	roots *regexp.Regexp
}

// withTrees returns the scenario with base in a copy of the commit. With a build command head is
// in a copy too, so that it is never stale and the checkout gets no file.
func withTrees(ctx context.Context, sc *scenario.Scenario, keeper *targets.Keeper, display *progress.Display) (*scenario.Scenario, error) {
	t := &trees{sc: sc, keeper: keeper}
	if err := t.find(ctx); err != nil {
		return nil, scenario.Usagef("--base-ref: %v", err)
	}
	commit, err := t.repo.Resolve(ctx, sc.Gate.BaseRef)
	if err != nil {
		return nil, scenario.Usagef("--base-ref: %v", err)
	}
	bar := display.Begin("the two builds", 0)
	defer bar.Done()

	built := *sc
	base, err := t.make(ctx, sideNames[0], func(root string) error { return t.repo.CopyCommit(ctx, commit, root) })
	if err != nil {
		return nil, err
	}
	base.Shown += fmt.Sprintf(" at %s (%.7s)", text.Line(sc.Gate.BaseRef, 60), commit)
	built.Upstreams = []scenario.Upstream{base}
	if sc.Gate.BuildCmd != "" {
		built.Gate.Head, err = t.make(ctx, sideNames[1], func(root string) error { return t.repo.CopyWorkingFiles(ctx, root) })
	}
	return &built, err
}

func (t *trees) find(ctx context.Context) error {
	given, err := filepath.Abs(t.sc.Gate.Head.Dir)
	if err != nil {
		return err
	}
	real, err := filepath.EvalSymlinks(given)
	if err != nil {
		return err
	}
	if t.repo, err = checkout.Find(ctx, real, t.keeper.Run); err != nil {
		return err
	}
	if t.dir, err = filepath.Rel(t.repo.Root, real); err != nil {
		return err
	}
	spelt := t.repo.Root
	if above, found := strings.CutSuffix(given, strings.TrimPrefix(real, t.repo.Root)); found && above != "" {
		spelt = above
	}
	t.roots = regexp.MustCompile(`(^|file:///??|[\s=:;,"'])(?:` + spellings(t.repo.Root) + `|` + spellings(spelt) + `)($|[/\\\s:;,"'])`)
	return nil
}

// spellings is a pattern for a path. Windows takes either slash, and either case.
func spellings(path string) string {
	if filepath.Separator == '/' {
		return regexp.QuoteMeta(path)
	}
	return `(?i:` + strings.ReplaceAll(regexp.QuoteMeta(path), `\\`, `[/\\]`) + `)`
}

// make fills and builds one side's tree, and returns the server as it runs there.
func (t *trees) make(ctx context.Context, side string, fill func(root string) error) (scenario.Upstream, error) {
	root := filepath.Join(t.keeper.Dir(), side)
	u := t.moved(t.sc.Gate.Head, root)
	if err := fill(root); err != nil {
		return u, fmt.Errorf("%s: cannot copy it from the repository: %w", side, err)
	}
	if _, err := os.Stat(u.Dir); err != nil {
		return u, scenario.Usagef("%s has no folder %s, which the server runs in", side, t.dir)
	}
	if t.sc.Gate.BuildCmd != "" {
		if err := t.build(ctx, u.Dir); err != nil {
			return u, fmt.Errorf("%s: %w", side, err)
		}
	}
	u.Env = append(u.Env, pythonPath(u)...)
	return u, nil
}

// moved points every path into the checkout at the copy. One that was left would have base run head's code, and pass.
func (t *trees) moved(u scenario.Upstream, root string) scenario.Upstream {
	u.Command = slices.Clone(u.Command)
	if u.Dir != "" && filepath.Base(u.Command[0]) != u.Command[0] {
		u.Command[0], _ = filepath.Abs(u.Command[0])
	}
	// The inherited search paths may lead there too. PATH is left, for the sake of an active virtual environment.
	for _, name := range []string{"PYTHONPATH", "NODE_PATH"} {
		if value := os.Getenv(name); value != "" {
			u.Env = slices.Insert(slices.Clone(u.Env), 0, name+"="+value)
		}
	}
	upstream.Fill(&u, func(word string) string {
		return t.roots.ReplaceAllString(word, "${1}"+strings.ReplaceAll(root, "$", "$$")+"${2}")
	})
	u.Dir = filepath.Join(root, t.dir)
	return u
}

// pythonPath puts a Python project's copy before an editable install, which leads back to the checkout.
func pythonPath(u scenario.Upstream) []string {
	has := func(name string) bool {
		_, err := os.Stat(filepath.Join(u.Dir, name))
		return err == nil
	}
	if !has("pyproject.toml") && !has("setup.py") {
		return nil
	}
	path := u.Dir
	if has("src") {
		path = filepath.Join(u.Dir, "src")
	}
	for _, pair := range slices.Backward(u.Env) {
		if strings.HasPrefix(pair, "PYTHONPATH=") {
			return []string{pair + string(os.PathListSeparator) + path}
		}
	}
	return []string{"PYTHONPATH=" + path}
}

func (t *trees) build(ctx context.Context, dir string) error {
	// The keeper ends it, with its descendants.
	cmd := shell.Command(context.WithoutCancel(ctx), t.sc.Gate.BuildCmd)
	cmd.Dir = dir
	cmd.Env = t.repo.Outside(cmd.Environ())
	process, err := t.keeper.StartCmd(cmd, "build")
	if err != nil {
		return err
	}
	select {
	case <-process.Done():
	case <-ctx.Done():
		return ctx.Err()
	}
	if exit := process.Exit(); exit != "exit status 0" {
		var secrets secret.Set
		secrets.Add(t.sc.Secrets()...)
		return fmt.Errorf("--build-cmd failed (%s)%s", exit, secrets.Scrub(upstream.StderrOf(process)))
	}
	return nil
}
