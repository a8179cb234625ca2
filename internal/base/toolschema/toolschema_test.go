package toolschema

import (
	"slices"
	"testing"
)

func TestLegalSchemasAreTakenAndOthersRefused(t *testing.T) {
	for schema, legal := range map[string]bool{
		`{"type":"array","items":[{"type":"number"}]}`:                                           true,
		`{"pattern":"^\\p{Extended_Pictographic}+$"}`:                                            true,
		`{"pattern":"^(?!\\.)\\p{Script=Greek}"}`:                                                true,
		`{"pattern":"(\\p{Extended_Pictographic}"}`:                                              false,
		`{"type":"integr"}`:                                                                      false,
		`{"$schema":"https://json-schema.org/draft/2020-12/schema","items":[{"type":"number"}]}`: false,
	} {
		if _, err := Compile([]byte(schema)); (err == nil) != legal {
			t.Errorf("%s: %v", schema, err)
		}
	}
}

func TestAFormatMakesNoValueInvalid(t *testing.T) {
	for name := range Formatted {
		schema, err := Compile([]byte(`{"$schema":"http://json-schema.org/draft-07/schema#","type":"string","format":"` + name + `"}`))
		if err != nil || schema.Format == nil || schema.Validate("not ~ one") != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestWords(t *testing.T) {
	if got, want := Words("getHTTPStatus_for-userIDs2"), []string{"get", "http", "status", "for", "user", "ids"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
