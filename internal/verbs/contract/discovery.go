package contract

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2/maybe"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
	"github.com/mcpquake/mcpquake/results"
)

type discovery struct {
	Tools    []string            `yaml:"tools"`
	Snapshot yamlfile.At[string] `yaml:"snapshot"`

	saved  map[string]schemas
	update bool
}

func (d *discovery) path() string { return d.Snapshot.Node.Path(d.Snapshot.Value) }

func (d *discovery) load(update bool) error {
	if d.update = update; !d.Snapshot.Given() {
		return nil
	}
	if _, err := os.Stat(d.path()); errors.Is(err, fs.ErrNotExist) {
		if update {
			return nil
		}
		return d.Snapshot.Errorf("%s does not exist; write it with --update-snapshot", d.Snapshot.Value)
	}
	// It is read before an update too, so that a slip of the name overwrites no other file.
	data, err := yamlfile.ReadText(d.path())
	if err != nil {
		return d.Snapshot.Errorf("%w", err)
	}
	if update && len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	err = json.Unmarshal(data, &d.saved)
	if err == nil && (len(d.saved) == 0 || slices.ContainsFunc(slices.Collect(maps.Values(d.saved)), func(s schemas) bool { return s.Input == nil })) {
		err = errors.New("it must map each tool to its inputSchema")
	}
	if err != nil {
		return d.Snapshot.Errorf("%s is not a snapshot (%w); remove it, then use --update-snapshot", d.Snapshot.Value, err)
	}
	return nil
}

func (d *discovery) trials() (trials []trial) {
	if len(d.Tools) > 0 {
		trials = append(trials, trial{kind: "discovery", label: "tools", run: d.listed,
			rule: "The server lists each tool that the contract requires."})
	}
	if d.Snapshot.Given() {
		t := trial{kind: "discovery", label: "snapshot", run: d.compare,
			rule: "Each tool in the snapshot is listed, with the same input and output schemas."}
		if d.update {
			t.run = d.write
		}
		trials = append(trials, t)
	}
	return trials
}

func (d *discovery) listed(_ context.Context, s *session) finding {
	var missing, evidence []string
	for _, name := range d.Tools {
		if _, listed := s.tools[name]; !listed {
			missing, evidence = append(missing, name), append(evidence, s.tools.unknown(name).Error())
		}
	}
	if len(missing) > 0 {
		return failed("not listed: %s", strings.Join(missing, ", ")).because(evidence...)
	}
	return passed("%s, among the server's %d", text.Count(len(d.Tools), "required tool"), len(s.tools))
}

func (d *discovery) compare(_ context.Context, s *session) finding {
	var changed, evidence []string
	for _, name := range slices.Sorted(maps.Keys(d.saved)) {
		differences := []string{name + " is no longer listed"}
		if live, listed := s.tools[name]; listed {
			differences = diff(name, d.saved[name], live.schemas)
		}
		if len(differences) > 0 {
			changed, evidence = append(changed, name), append(evidence, differences...)
		}
	}
	if len(changed) > 0 {
		return failed("changed since the snapshot: %s; if that is meant, use --update-snapshot", strings.Join(changed, ", ")).because(evidence...)
	}
	f := passed("%s unchanged", text.Count(len(d.saved), "tool"))
	if added := slices.DeleteFunc(s.tools.names(), func(name string) bool { return d.saved[name].Input != nil }); len(added) > 0 {
		f.summary += "; not in the snapshot: " + strings.Join(added, ", ")
	}
	return f
}

func diff(tool string, saved, live schemas) (differences []string) {
	flatten := func(s schemas) map[string]string { return leaves(decode(encode(s)), "required", "enum", "type") }
	was, now := flatten(saved), flatten(live)
	paths := maps.Clone(was)
	maps.Copy(paths, now)
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		if was[path] != now[path] {
			differences = append(differences, fmt.Sprintf("%s: %s was %s, is %s", tool, path, cmp.Or(was[path], "absent"), cmp.Or(now[path], "absent")))
		}
	}
	return differences
}

// write is never a pass: nothing was compared.
func (d *discovery) write(_ context.Context, s *session) finding {
	if len(s.tools) == 0 {
		return unclear("the snapshot was not written: the server has no tools")
	}
	snapshot := map[string]schemas{}
	for name, t := range s.tools {
		snapshot[name] = t.schemas
	}
	var out bytes.Buffer
	err := json.Indent(&out, append(encode(decode(encode(snapshot))), '\n'), "", "  ") // decoding sorts the keys
	if err == nil {
		err = replaceFile(d.path(), out.Bytes())
	}
	if err != nil {
		return unclear("the snapshot was not written: %v", err)
	}
	return found(results.Skipped, "wrote %s to %s", text.Count(len(snapshot), "tool"), d.Snapshot.Value)
}

func replaceFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return maybe.WriteFile(path, content, 0o666)
}
