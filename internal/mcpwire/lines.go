package mcpwire

import (
	"bufio"
	"bytes"
)

// Lines splits stdio into lines, each with its line break.
func Lines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	n, _, err := bufio.ScanLines(data, atEOF)
	if n == 0 {
		return 0, nil, err
	}
	return n, data[:n], err
}

// CutShort is true of a line that may be the start of a message whose writer was stopped, or whose pipe was closed. That is no noise.
func CutShort(line []byte) bool {
	return !bytes.HasSuffix(line, []byte("\n")) && bytes.IndexAny(bytes.TrimSpace(line), "{[") == 0
}
