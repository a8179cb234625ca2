package scenario

import (
	"fmt"

	"github.com/mcpquake/mcpquake/internal/base/shell"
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
	split, err := shell.Split(line)
	c.env, c.words, c.written = split.Env, split.Words, split.Written
	return err
}

func shellLine(words []string) string { return shell.Join(words...) }
