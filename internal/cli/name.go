package cli

import (
	"fmt"
	"hash/crc32"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
)

// nameOf tells a run from the others in one CI job: by its file and verb, and a digest of its command, which has no secret in it.
func nameOf(cmd *cobra.Command, sc *scenario.Scenario) string {
	name := sc.Verb
	if operands := Operands(cmd); len(operands) > 0 {
		file := filepath.Base(operands[0])
		name = strings.TrimSuffix(file, filepath.Ext(file)) + "-" + name
	}
	unseeded := strings.Replace(sc.Repeat, fmt.Sprint(" --seed ", sc.Seed), "", 1)
	return fmt.Sprintf("%s-%08x", name, crc32.ChecksumIEEE([]byte(unseeded)))
}
