package toolargs

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/toolschema"
)

var (
	folderWords = toolschema.NewVocabulary("dir dirs dirname directory directories folder folders cwd workdir outdir root workspace")
	fileWords   = toolschema.NewVocabulary("file files filename filenames filepath filepaths outfile logfile fname")
	pathWords   = toolschema.NewVocabulary("path paths pathname dest destination dst output out")
	// After one of these, a name such as file_id or output_format is about something else.
	notPathWords = toolschema.NewVocabulary("id ids type types format key content contents size mode url uri pattern patterns glob extension count")
	savingWords  = toolschema.NewVocabulary("save saves saved saving write writes written overwrite output out export download dump store dest destination dst target screenshot")
	saysPath     = text.Pattern(`(?i)\b(file ?(name|path)s?|paths? (to|of|for|where|on)|(absolute|relative|local|output|full|directory|folder) (path|file|directory|folder)s?|name (of|for) the (\w+ )?(file|folder|directory)|(file|folder|directory) (to|where|in which)|where to (save|write|store|put)|(save|write|store)\w* (\w+ ){0,3}(to|as|in|under|at))\b`)
)

// IsPath reports whether an argument may name a file or a folder. about is its description.
func IsPath(name, about string, s *jsonschema.Schema) bool {
	for _, part := range parts(s) {
		if part.Enum != nil || part.Const != nil {
			return false
		}
	}
	words := toolschema.Words(name)
	if len(words) > 0 && notPathWords.Has(words[len(words)-1]) {
		return false
	}
	return folderWords.In(name) || fileWords.In(name) || pathWords.In(name) || slices.Contains(words, "save") ||
		saysPath().MatchString(about) || saysPath().MatchString(description(s))
}

// isPath also goes by the tool: what save_file calls a name or a target is one.
func (m *Maker) isPath(at slot, s *jsonschema.Schema) bool {
	saves := savingWords.In(m.Tool.Name) && !m.Tool.ReadOnly
	if saves && (at.name == "target" || at.name == "to") || at.name == "name" && fileWords.In(m.Tool.Name) && !m.Tool.ReadOnly {
		at.name = "path"
	}
	return IsPath(at.name, at.about, s)
}

const sampleFile = "example.txt"

// NewFolder makes a Maker's Folder, with a file in it for tools to read. The caller removes it.
func NewFolder() (string, error) {
	folder, err := os.MkdirTemp("", "mcpquake-args-")
	if err != nil {
		return "", err
	}
	return folder, os.WriteFile(filepath.Join(folder, sampleFile), []byte(MadeUpText+"\n"), 0o600)
}

var extension = text.Pattern(`\.(png|jpe?g|pdf|json|csv|html|md|zip)\b`)

// paths lends one of the user's only to a tool that must have it and plainly reads it: even a read-only tool may save a file.
func (m *Maker) paths(at slot) (values []any) {
	wantsFolder := folderWords.In(at.name) || !fileWords.In(at.name) && !fileWords.In(m.Tool.Name) && folderWords.In(m.Tool.Name+" "+at.about)
	wantsFile := !wantsFolder && fileWords.In(at.name+" "+m.Tool.Name)
	saves := savingWords.In(at.name + " " + at.about + " " + m.Tool.Name)
	if m.Tool.ReadOnly && !at.optional && !saves && toolschema.Reading.In(m.Tool.Name) && !savingWords.In(firstSentence(m.Tool.Description)) {
		values = m.Known.paths(wantsFile)
	}
	if m.Folder == "" {
		return values
	}
	file := sampleFile
	if found := extension().FindString(at.about); found != "" && saves {
		file = MadeUpText + found
	}
	made := []any{scratchPath(filepath.Join(m.Folder, file)), scratchPath(m.Folder)}
	if wantsFolder {
		slices.Reverse(made)
	}
	return append(values, made...)
}

func firstSentence(s string) string {
	first, _, _ := strings.Cut(s, ". ")
	return first
}

// conventions has values for text whose name ends in that word. None names a real host.
var conventions = map[string]string{
	"url": "https://example.invalid/", "uri": "https://example.invalid/", "link": "https://example.invalid/", "website": "https://example.invalid/",
	"host": "example.invalid", "hostname": "example.invalid", "domain": "example.invalid", "email": "someone@example.invalid",
	"date": "2024-01-31", "day": "2024-01-31", "since": "2024-01-31", "until": "2024-01-31", "month": "2024-01", "timestamp": "2024-01-31T12:00:00Z",
	"time": "12:00", "timezone": "UTC", "tz": "UTC", "sql": "SELECT 1", "currency": "USD", "language": "en", "lang": "en", "locale": "en-US",
	"country": "US", "city": "London", "selector": "body", "glob": "*", "expression": "1", "json": "{}",
}

func conventional(at slot) []any {
	words := toolschema.Words(at.name)
	if len(words) == 0 {
		return nil
	}
	last := singular(words[len(words)-1])
	switch {
	case last == "query" && strings.Contains(at.about, "SQL"):
		last = "sql"
	case strings.Contains(at.about, "YYYY-MM-DD"):
		last = "date"
	}
	if value, ok := conventions[last]; ok {
		return []any{guess{value}}
	}
	return nil
}

var (
	leadIn = text.Pattern(`(?i)(?:\be\.?g\b\.?|for example|for instance|examples?\b[^:.]{0,40}:|such as|one of|(?:valid|allowed|possible|supported|available) \w+(?: are)?:?|defaults? (?:to|is)|default:)[:,]?\s*(.+)`)
	quoted = text.Pattern("(?:^|[^\\w])(?:'([^']{1,60})'|\"([^\"]{1,60})\"|`([^`]{1,60})`)")
	// elsewhere matches what a tool might fetch or open.
	elsewhere = text.Pattern(`://|^[~./\\]|^\w:\\|\w\.[a-zA-Z]{2,}($|[/:])|\d+\.\d+\.\d+\.\d+|^localhost`)
	bareValue = text.Pattern(`^[\w][\w:/.+-]*$`)
)

// named lists the values that prose gives as examples or as the choices.
func named(prose string) (values []any) {
	found := leadIn().FindStringSubmatch(prose)
	if found == nil {
		return nil
	}
	var words []string
	for _, match := range quoted().FindAllStringSubmatch(found[1], 3) {
		words = append(words, match[1]+match[2]+match[3])
	}
	if words == nil {
		list, _, _ := strings.Cut(firstSentence(found[1]), ")")
		for word := range strings.SplitSeq(strings.NewReplacer(" or ", ",", "|", ",").Replace(list), ",") {
			if word = strings.Trim(word, " .[]"); bareValue().MatchString(word) && word != "etc" {
				words = append(words, word)
			}
		}
	}
	for _, word := range words[:min(len(words), 3)] {
		if !elsewhere().MatchString(word) {
			values = append(values, guess{word})
		}
	}
	return values
}

// suggested has what an argument's description and name suggest.
func suggested(at slot, withConventions bool) []any {
	if !withConventions {
		return named(at.about)
	}
	return append(named(at.about), conventional(at)...)
}

func singular(word string) string {
	switch {
	case strings.HasSuffix(word, "ies"):
		return strings.TrimSuffix(word, "ies") + "y"
	case strings.HasSuffix(word, "sses"), strings.HasSuffix(word, "ches"), strings.HasSuffix(word, "xes"):
		return strings.TrimSuffix(word, "es")
	case strings.HasSuffix(word, "ss"), strings.HasSuffix(word, "us"):
		return word
	}
	return strings.TrimSuffix(word, "s")
}
