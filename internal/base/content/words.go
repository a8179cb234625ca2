package content

import (
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// A path can end in @after:"TEXT", for the word that follows TEXT in a reply that is prose.
func init() {
	gjson.AddModifier("after", func(value, lead string) string {
		if found := After(gjson.Parse(value).Str, gjson.Parse(lead).Str); found != "" {
			return string(Encode(found))
		}
		return ""
	})
}

// aWord ends at a space and at the punctuation of prose and of URLs, but may have dots inside it.
var aWord = regexp.MustCompile(`[\pL\d_+~@-]+(?:\.[\pL\d_+~@-]+)*`)

// Words returns the start and end of each word in a text.
func Words(text string) [][]int { return aWord.FindAllStringIndex(text, -1) }

// After returns the first word after lead in a text, or "".
func After(text, lead string) string {
	_, rest, _ := strings.Cut(text, lead)
	return aWord.FindString(rest)
}
