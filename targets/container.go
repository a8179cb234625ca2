package targets

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// errUnborn is the error for a container that its client has not yet started, or that has ended.
var errUnborn = errors.New("its container is not running")

// A container is what one start of an engine's command runs. Its client is one of our processes.
type container struct {
	engine *engine
	// name is that of its note, and ends its label. It begins with the client's pid.
	name   string
	client int
}

// An identity is what inspect says of a running container.
type identity struct {
	ID    string `json:"Id"`
	State struct {
		Running bool
		Pid     int
	}
}

// apart divides root's tree into its containers, and the processes that are not their clients.
func (t table) apart(root int) (pids []int, contained []container) {
	pids = t.tree(root)
	var clients []int
	for _, e := range engines.all() {
		for _, c := range e.containers() {
			if slices.Contains(pids, c.client) && Alive(c.client) {
				contained, clients = append(contained, c), append(clients, c.client)
			}
		}
	}
	clients = t.withDescendants(clients)
	return slices.DeleteFunc(pids, func(pid int) bool { return slices.Contains(clients, pid) }), contained
}

// containersOf lists those in root's tree. It costs nothing in a run that has none.
func containersOf(root int) []container {
	if len(engines.all()) == 0 {
		return nil
	}
	t, _ := snapshot() // whatever comes next meets the same error
	_, contained := t.apart(root)
	return contained
}

// runsContainers reports whether pid belongs to a Keeper that has an engine.
func runsContainers(t table, pid int) bool {
	return slices.ContainsFunc(engines.all(), func(e *engine) bool { return e.keeper.owns(t, pid) })
}

func (c container) identify() (identity, error) {
	if known, ok := c.engine.known.Load(c.name); ok {
		return known.(identity), nil
	}
	ids, err := c.engine.list(startLabel + "=" + c.engine.Label + "-" + c.name)
	if err != nil {
		return identity{}, err
	}
	if len(ids) == 0 {
		return identity{}, errUnborn
	}
	out, err := c.engine.ask("inspect", ids[0])
	if err != nil {
		return identity{}, err
	}
	var found []identity
	if err := json.Unmarshal([]byte(out), &found); err != nil {
		return identity{}, fmt.Errorf("cannot read what inspect says of its container: %w", err)
	}
	if len(found) != 1 || !found[0].State.Running || found[0].ID == "" {
		return identity{}, errUnborn
	}
	c.engine.known.Store(c.name, found[0])
	return found[0], nil
}

// tell runs a command of the client's that takes the container last.
func (c container) tell(words ...string) (string, error) {
	id, err := c.identify()
	if err != nil {
		return "", err
	}
	return c.engine.ask(append(words, id.ID)...)
}

func tellAll(contained []container, words ...string) (failed error) {
	for _, c := range contained {
		_, err := c.tell(words...)
		failed = errors.Join(failed, err)
	}
	return failed
}

// cgroupOf is a variable because only a real engine can put a process in a container's cgroup.
var cgroupOf = func(pid int) string {
	names, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cgroup")
	return string(names)
}

// measure reads the container's processes if they are this kernel's. In a virtual machine or on
// another host its pid is a stranger's here, and stats tells only its memory.
func (c container) measure(t table, u *Usage) error {
	id, err := c.identify()
	if err != nil {
		return err
	}
	if pid := id.State.Pid; strings.Contains(cgroupOf(pid), id.ID) {
		return u.addTree(pid, t.withDescendants([]int{pid}))
	}
	out, err := c.tell("stats", "--no-stream", "--format", "{{.MemUsage}}")
	if err != nil {
		return err
	}
	bytes, err := memoryIn(out)
	u.RSS += bytes
	return err
}

// memoryIn reads "49.8MiB / 7.7GiB". Podman writes "52.2MB", and may clear the screen first.
func memoryIn(stats string) (int64, error) {
	used, _, _ := strings.Cut(screenControl.ReplaceAllString(stats, ""), "/")
	bytes, err := humanize.ParseBytes(strings.TrimSpace(used))
	if err != nil || bytes == 0 {
		return 0, fmt.Errorf("stats gives no memory for its container: %.60q", strings.TrimSpace(stats))
	}
	return int64(bytes), nil
}

var screenControl = regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]`)

// removeAll leaves what it cannot remove to the Keeper's Close, which says so.
func removeAll(contained []container) {
	for _, c := range contained {
		_ = c.engine.remove([]container{c})
	}
}
