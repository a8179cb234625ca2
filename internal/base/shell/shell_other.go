//go:build !windows

package shell

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// mostWords bounds the expansion of braces.
const mostWords = 32 << 10

func quote(word string) string { return quoteForSh(word) }

// Command runs a line in the shell. The line can read args as $1 and so on.
func Command(ctx context.Context, line string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "sh", append([]string{"-c", line, "sh"}, args...)...)
}

// Split reads one program and its arguments.
func Split(line string) (c Line, err error) {
	script, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(line), "")
	if err != nil {
		return c, fmt.Errorf("cannot split the command: %w; quote it as for a shell", err)
	}
	if len(script.Stmts) == 0 {
		return c, nil
	}
	statement := script.Stmts[0]
	call, simple := statement.Cmd.(*syntax.CallExpr)
	if !simple || len(script.Stmts) > 1 || len(statement.Redirs) > 0 || statement.Background || statement.Negated {
		return c, errors.New("this is more than one program and its arguments; wrap it in sh -c '...'")
	}
	shell := &expand.Config{Env: expand.ListEnviron(os.Environ()...), NoUnset: true}
	for _, assign := range call.Assigns {
		value, err := expand.Literal(shell, assign.Value)
		if err != nil {
			return c, expansionError(err)
		}
		c.Env = append(c.Env, assign.Name.Value+"="+value)
	}
	for word, err := range expand.FieldsSeq(shell, call.Args...) {
		if err != nil {
			return c, expansionError(err)
		}
		if c.Words = append(c.Words, word); len(c.Words) > mostWords {
			return c, errors.New("the command expands to too many words; quote its braces")
		}
	}
	if len(call.Args) > 0 {
		c.Written = strings.TrimSpace(line[call.Args[0].Pos().Offset():])
	}
	return c, nil
}

func expansionError(err error) error {
	if unset, ok := errors.AsType[expand.UnsetParameterError](err); ok && unset.Node.Param != nil {
		return fmt.Errorf("the environment variable %s is not set; export it, or put it in single quotes", unset.Node.Param.Value)
	}
	return fmt.Errorf("%w; wrap the command in sh -c '...'", err)
}
