package targets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// runLabel is on every container of one command in one run, and startLabel tells them apart.
	runLabel   = "mcpquake"
	startLabel = "mcpquake.start"
	// enginePatience bounds one command of the client's.
	enginePatience = 20 * time.Second
)

// An engine is Docker or Podman, as one server's command reaches it. The watchdog gets the exported fields.
type engine struct {
	// Client is the command up to the word run, and Env and Dir are those that it runs with.
	Client, Env []string
	Dir         string
	// Label is runLabel's value.
	Label string
	// Notes is a folder with a file for each container that may exist. It holds its client's markers.
	Notes string

	keeper *Keeper
	// attached is true if a container is of no use once its client has ended.
	attached bool
	known    sync.Map // a container's name to its identity
}

// engineList has the engines of all Keepers, since a signal or a measurement is given only a pid.
type engineList struct {
	mu   sync.Mutex
	list []*engine
}

var engines engineList

func (l *engineList) all() []*engine {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.list)
}

func (l *engineList) of(k *Keeper) []*engine {
	return slices.DeleteFunc(l.all(), func(e *engine) bool { return e.keeper != k })
}

func (l *engineList) add(e *engine) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.list = append(l.list, e)
}

func (l *engineList) drop(k *Keeper) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.list = slices.DeleteFunc(l.list, func(e *engine) bool { return e.keeper == k })
}

func (e *engine) ask(words ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), enginePatience)
	defer cancel()
	cmd := exec.CommandContext(ctx, e.Client[0], slices.Concat(e.Client[1:], words)...)
	// In a group of its own, it is out of reach of the Ctrl-C that made us clean up.
	cmd.Dir, cmd.WaitDelay = e.Dir, time.Second
	ownGroup(cmd)
	cmd.Env = append(cmd.Environ(), e.Env...)
	var complaint tail
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		line, _, _ := strings.Cut(complaint.String(), "\n")
		return "", fmt.Errorf("its container cannot be reached: %s failed: %.200q", words[0], cmp.Or(strings.TrimSpace(line), err.Error()))
	}
	return string(out), nil
}

// list returns the ids of the containers with that label, stopped ones too.
func (e *engine) list(label string) ([]string, error) {
	out, err := e.ask("ps", "--all", "--quiet", "--no-trunc", "--filter", "label="+label)
	return strings.Fields(out), err
}

func (e *engine) containers() (all []container) {
	notes, _ := os.ReadDir(e.Notes) // it goes with the Keeper
	for _, note := range notes {
		number, _, _ := strings.Cut(note.Name(), "-")
		if pid, err := strconv.Atoi(number); err == nil {
			all = append(all, container{e, note.Name(), pid})
		}
	}
	return all
}

// remove ends and removes the containers, and forgets them.
func (e *engine) remove(contained []container) error {
	for _, c := range contained {
		if err := e.purge(startLabel + "=" + e.Label + "-" + c.name); err != nil {
			return err
		}
		e.known.Delete(c.name)
		_ = os.Remove(filepath.Join(e.Notes, c.name)) // another caller may have been first
	}
	return nil
}

// purge goes by what is listed afterwards: with --rm the engine is removing them too, and kill and rm then fail.
func (e *engine) purge(label string) (refusal error) {
	const tries = 8
	for try := 0; ; try++ {
		ids, err := e.list(label)
		if err != nil || len(ids) == 0 {
			return err
		}
		if try == tries {
			return cmp.Or(refusal, errors.New("rm did not remove it"))
		}
		time.Sleep(time.Duration(try) * 50 * time.Millisecond)
		// Podman's rm would first wait ten seconds for a stop.
		_, _ = e.ask(append([]string{"kill"}, ids...)...)
		_, refusal = e.ask(append([]string{"rm", "--force", "--volumes"}, ids...)...)
	}
}

// sweep removes the containers that a stdio client has given up, as a pool does by killing the client program.
func (e *engine) sweep() {
	if !e.attached {
		return
	}
	abandoned := slices.DeleteFunc(e.containers(), func(c container) bool { return Alive(c.client) })
	_ = e.remove(abandoned) // close tries again, and tells
}

func (e *engine) close() error {
	label := runLabel + "=" + e.Label
	if err := e.purge(label); err != nil && len(e.containers()) > 0 {
		return fmt.Errorf("a container with the label %s may be left running: %w", label, err)
	}
	return nil
}
