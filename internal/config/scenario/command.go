package scenario

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

// maxCommandLine bounds the recursion of the shell parser.
const maxCommandLine = 32 << 10

// command is a list of words, or one line that is split as a shell would.
type command struct {
	words []string
	// env holds the assignments that a line starts with.
	env     []string
	written string
}

func (c *command) DecodeNode(n yamlfile.Node) error {
	if n.IsScalar() {
		line, err := n.Scalar()
		if err != nil {
			return err
		}
		if err := c.split(line); err != nil {
			return n.Errorf("%w", err)
		}
	} else {
		if err := n.Decode(&c.words); err != nil {
			return err
		}
		c.written = shellLine(c.words)
	}
	if len(c.words) == 0 || c.words[0] == "" {
		return n.Errorf("the command is empty; give the program and its arguments")
	}
	return nil
}

func (c *command) split(line string) error {
	if len(line) > maxCommandLine {
		return fmt.Errorf("the line is over the limit of %d KiB; write the command as a list, or as a script", maxCommandLine>>10)
	}
	script, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(line), "")
	if err != nil {
		return fmt.Errorf("cannot split the command: %w; quote it as for a shell", err)
	}
	if len(script.Stmts) == 0 {
		return nil
	}
	statement := script.Stmts[0]
	call, simple := statement.Cmd.(*syntax.CallExpr)
	if !simple || len(script.Stmts) > 1 || len(statement.Redirs) > 0 || statement.Background || statement.Negated {
		return errors.New("this is more than one program and its arguments; wrap it in sh -c '...'")
	}
	shell := &expand.Config{Env: expand.ListEnviron(os.Environ()...), NoUnset: true}
	for _, assign := range call.Assigns {
		value, err := expand.Literal(shell, assign.Value)
		if err != nil {
			return expansionError(err)
		}
		c.env = append(c.env, assign.Name.Value+"="+value)
	}
	for word, err := range expand.FieldsSeq(shell, call.Args...) {
		if err != nil {
			return expansionError(err)
		}
		if c.words = append(c.words, word); len(c.words) > maxCommandLine {
			return errors.New("the command expands to too many words; quote its braces")
		}
	}
	if len(call.Args) > 0 {
		c.written = strings.TrimSpace(line[call.Args[0].Pos().Offset():])
	}
	return nil
}

func expansionError(err error) error {
	if unset, ok := errors.AsType[expand.UnsetParameterError](err); ok && unset.Node.Param != nil {
		return fmt.Errorf("the environment variable %s is not set; export it, or put it in single quotes", unset.Node.Param.Value)
	}
	return fmt.Errorf("%w; wrap the command in sh -c '...'", err)
}

var needsNoQuotes = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellLine joins words into a line that a shell splits into the same words.
func shellLine(words []string) string {
	quoted := make([]string, len(words))
	for i, w := range words {
		quoted[i] = w
		if !needsNoQuotes.MatchString(w) {
			quoted[i] = "'" + strings.ReplaceAll(w, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
