package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/windows"
)

func quote(word string) string { return quoteForCmd(word) }

// Command runs a line in the shell. The line can read args as $1 and so on, which cmd alone would not know.
func Command(ctx context.Context, line string, args ...string) *exec.Cmd {
	for i, arg := range args {
		name := "$" + strconv.Itoa(i+1)
		line = strings.NewReplacer(`"`+name+`"`, quote(arg), name, quote(arg)).Replace(line)
	}
	program := cmp.Or(os.Getenv("ComSpec"), "cmd.exe")
	cmd := exec.CommandContext(ctx, program)
	// With /s, cmd drops the outer quotes and takes the rest as typed.
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: syscall.EscapeArg(program) + ` /d /s /c "` + line + `"`}
	return cmd
}

var (
	variable   = regexp.MustCompile(`%[A-Za-z_][\w()]*%`)
	assignment = regexp.MustCompile(`^([A-Za-z_]\w*)=("[^"]*"|[^\s"]*)\s+`)
	quotation  = regexp.MustCompile(`"(\\"|[^"])*"`)
)

// Split reads one program and its arguments. A backslash is a part of a path, and only double quotes group.
func Split(line string) (c Line, err error) {
	line = strings.TrimSpace(line)
	if strings.ContainsAny(quotation.ReplaceAllString(line, ""), "&|<>\n") {
		return c, errors.New(`this is more than one program and its arguments; wrap it in cmd /c "..."`)
	}
	// As in cmd, a name that is not set stays as it is.
	expand := func(word string) string {
		return variable.ReplaceAllStringFunc(word, func(name string) string { return cmp.Or(os.Getenv(strings.Trim(name, "%")), name) })
	}
	for found := assignment.FindStringSubmatch(line); found != nil; found = assignment.FindStringSubmatch(line) {
		c.Env = append(c.Env, found[1]+"="+expand(strings.Trim(found[2], `"`)))
		line = line[len(found[0]):]
	}
	if c.Words, err = windows.DecomposeCommandLine(line); err != nil {
		return c, fmt.Errorf("cannot split the command: %w", err)
	}
	for i, word := range c.Words {
		c.Words[i] = expand(word)
	}
	c.Written = line
	return c, nil
}
