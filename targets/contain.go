package targets

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// ContainerRole is the first argument to which main must answer by calling ContainerMain.
const ContainerRole = "__container"

// ShimRole is the first argument that makes this executable hand its pipes to a tap, and then become a stdio server.
const ShimRole = "__shim"

// ownWords is how many words Contain puts before the user's command.
const ownWords = 5

var (
	// launchers only start what follows them.
	launchers = []string{"sudo", "doas", "env", "sh", "bash", "dash", "zsh", "cmd"}
	// relays are the client programs of a server that runs somewhere else.
	relays = []string{"docker", "podman", "docker-compose", "podman-compose", "nerdctl", "kubectl", "ssh", "wsl"}
)

func baseName(program string) string {
	return strings.TrimSuffix(strings.ToLower(filepath.Base(program)), ".exe")
}

// runAt returns the index of the word run in a command that runs a container, or 0.
func runAt(argv []string) int {
	client := slices.IndexFunc(argv, func(word string) bool { return baseName(word) == "docker" || baseName(word) == "podman" })
	if client < 0 || client > 0 && !slices.Contains([]string{"sudo", "doas", "env"}, baseName(argv[0])) {
		return 0
	}
	for i := client + 1; i < len(argv); i++ {
		word, before := argv[i], argv[i-1]
		flagValue := strings.HasPrefix(before, "-") && !strings.Contains(before, "=") && word != "compose" && word != "exec"
		switch {
		case word == "run":
			return i
		case word != "container" && !strings.HasPrefix(word, "-") && !flagValue:
			return 0
		}
	}
	return 0
}

// RunsContainer reports whether a command is docker run or podman run.
func RunsContainer(argv []string) bool { return runAt(argv) > 0 }

// Contained reports whether Contain made this command, whose server gets none of our environment or files.
func Contained(argv []string) bool { return len(argv) > ownWords && argv[1] == ContainerRole }

// asGiven undoes Contain.
func asGiven(argv []string) []string {
	if Contained(argv) {
		return argv[ownWords:]
	}
	return argv
}

// Contain returns the command to start in place of c's. If that is docker run or podman run, each start
// labels its container, which signals and measurements then reach by the client's pid, and which ends with
// the Keeper. With stdio, it also ends with its client. Any other command comes back as it is.
func (k *Keeper) Contain(c Command, stdio bool) ([]string, error) {
	at := runAt(c.Argv)
	if at == 0 || FindProgram(c) != nil { // starting it will say what is wrong
		return c.Argv, nil
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	e := &engine{Client: c.Argv[:at], Env: c.Env, Dir: c.Dir, Label: fmt.Sprintf("%016x", rand.Uint64()), keeper: k, attached: stdio}
	e.Notes = filepath.Join(k.dir, "containers-"+e.Label)
	if err := os.Mkdir(e.Notes, 0o700); err != nil {
		return nil, err
	}
	engines.add(e)
	k.watchdog.tell(order{Engine: e})
	return append([]string{self, ContainerRole, e.Notes, e.Label, strconv.Itoa(at)}, c.Argv...), nil
}

// FindProgram says why the command's program cannot be found, or returns nil.
func FindProgram(c Command) error {
	program := c.Argv[0]
	if !filepath.IsAbs(program) && filepath.Base(program) != program {
		program, _ = filepath.Abs(filepath.Join(c.Dir, program))
	}
	_, err := exec.LookPath(program)
	return err
}

// ContainerMain notes a container, and becomes the client that runs it. It returns only on failure.
func ContainerMain(args []string) error {
	if len(args) < ownWords-1 {
		return errors.New("too few arguments")
	}
	notes, label, argv := args[0], args[1], args[3:]
	at, err := strconv.Atoi(args[2])
	if err != nil || at < 0 || at >= len(argv) {
		return errors.New("no place for the labels")
	}
	// Podman's helpers outlive the client and serve the user's other containers, so they must not look like ours.
	var markers, env []string
	for _, entry := range os.Environ() {
		if strings.HasPrefix(entry, markerName) {
			markers = append(markers, entry)
		} else {
			env = append(env, entry)
		}
	}
	name := fmt.Sprintf("%d-%08x", os.Getpid(), rand.Uint32())
	if err := os.WriteFile(filepath.Join(notes, name), []byte(strings.Join(markers, "\n")), 0o600); err != nil {
		return fmt.Errorf("the run that this server belonged to is over: %w", err)
	}
	setBrand(os.Getpid(), math.MaxUint64)
	return Become(slices.Insert(argv, at+1, "--label", runLabel+"="+label, "--label", startLabel+"="+label+"-"+name), env)
}

// markedWith reports whether the container's client had that marker.
func (c container) markedWith(marker string) bool {
	markers, _ := os.ReadFile(filepath.Join(c.engine.Notes, c.name))
	return slices.Contains(strings.Fields(string(markers)), marker)
}

// onlyRelays returns an error if the processes are nothing but the way to a server that
// runs elsewhere: a script that calls docker, say, or ssh. What they take or do says nothing of it.
func onlyRelays(t table, pids []int) error {
	var relay string
	var behind []int
	for _, pid := range pids {
		if slices.Contains(behind, pid) {
			continue
		}
		words, _ := handle(pid).CmdlineSlice()
		// A script's name follows its interpreter's.
		at := slices.IndexFunc(words[:min(len(words), 2)], func(word string) bool { return slices.Contains(relays, baseName(word)) })
		switch {
		case slices.Contains(words, ContainerRole): // it has yet to leave its note
			return errUnborn
		case at == 0 || at == 1 && filepath.IsAbs(words[1]):
			relay, behind = baseName(words[at]), append(behind, t.withDescendants([]int{pid})...)
		case len(words) > 0 && !slices.Contains(launchers, baseName(words[0])):
			return nil
		}
	}
	if relay == "" {
		return nil
	}
	return fmt.Errorf("the server runs behind %s, out of sight; only a command that is itself docker run or podman run is followed", relay)
}
