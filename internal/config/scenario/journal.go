package scenario

import "slices"

type journalKind string

const fullJournal journalKind = "full"

func (journalKind) choices() []string { return []string{"sample", string(fullJournal)} }

func (v *journalKind) UnmarshalText(s []byte) error { return readKeyword(v, "journal", s) }

func (b *builder) journal() error {
	given := b.document.Journal
	if b.FullJournal = given.Value == fullJournal; b.FullJournal && len(b.Arms) > 0 && !slices.ContainsFunc(b.Arms, Tapped) {
		return given.Errorf("only the chaos arms keep a journal; add one to the arms, or remove this")
	}
	return nil
}
