package play

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/content"
)

func TestProofreadingTellsASplitCharacterFromATruncation(t *testing.T) {
	whole, inEmoji := Filling(70_000), 50*len(filler)+8
	head, tail := strings.ToValidUTF8(whole[:inEmoji], "\uFFFD"), strings.ToValidUTF8(whole[inEmoji:], "\uFFFD")
	for name, c := range map[string]struct {
		reply            string
		repeats, damaged bool
	}{
		"whole":               {"No notes match " + whole, true, false},
		"not repeated":        {"No notes match \uFFFD.", false, false},
		"cut short":           {head + "…", false, false},
		"a character lost":    {whole[:5000*len(filler)+1] + whole[5000*len(filler)+3:], false, false},
		"its middle left out": {head + " [cut] " + tail, true, false},
		"split":               {head + tail, true, true},
		"read as Latin-1":     {"aÃ©â\u0082¬", true, true},
	} {
		result := gjson.ParseBytes(content.Encode(map[string]any{"content": []any{map[string]any{"type": "text", "text": c.reply}}}))
		if repeats, damage := proofread(result); repeats != c.repeats || (damage != "") != c.damaged {
			t.Errorf("%s: repeats is %v, and the damage %q", name, repeats, damage)
		}
	}
}
