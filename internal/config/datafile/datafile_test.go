package datafile

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func read(t *testing.T, name, text string, columns ...string) (string, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	rows, err := Read(name, columns)
	return fmt.Sprint(rows), err
}

func TestATableAsPeopleSaveItGivesTheSameRows(t *testing.T) {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("sku\tnote\tqty\r\n007\ta, b; c\t1\r\nÄ-2\t\t2\r\n")
	for name, text := range map[string]string{
		"clean":        "sku,note,qty\n007,\"a, b; c\",1\nÄ-2,,2\n",
		"Windows":      "\ufeffsku,note,qty\r\n007,\"a, b; c\",1\r\nÄ-2,,2",
		"old Mac":      "sku,note,qty\r007,\"a, b; c\",1\rÄ-2,,2\r",
		"semicolons":   "sep=;\nsku;note;qty\n007;\"a, b; c\";1\nÄ-2;;2\n",
		"Unicode text": wide,
		"title":        "The \"big\" list, 2026,,\nsku\n,,\nsku,note,qty,,\n007,\"a, b; c\",1,,\n,,,,\n\nÄ-2,,2,,\n",
		"typed":        "SKU , Note, Qty\n007 , \"a, b; c\", 1\nÄ-2, , 2\n",
		"joined":       "sku,note,qty\n007,\"a, b; c\",1\nsku,note,qty\nÄ-2,,2\n",
	} {
		if got, err := read(t, "rows.csv", text, "note", "sku"); err != nil || got != `[["a, b; c" "007"] ["" "Ä-2"]]` {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestLinesKeepTheirTypes(t *testing.T) {
	got, err := read(t, "rows.jsonl", "\ufeff{\"n\": 9007199254740993, \"o\": {\"k\": [1, true]}}\r\n\r\n{\"n\":null,\"o.k\":\"x\"}", "n", "o.k")
	if err != nil || got != `[[9007199254740993 [1,true]] [null "x"]]` {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestOneColumnUnderATitleOrInAList(t *testing.T) {
	for _, c := range [][2]string{
		{"a.csv", "Customer,,\n,,\nid,customer,city\n1,Ann,Rome\n2,Bob,Oslo\n"},
		{"a.csv", "Customer\nid;customer\n1;Ann\n2;Bob\n"},
		{"a.csv", "Customer\n\ncustomer\nAnn\nBob\n"},
		{"a.json", "[\n  {\"customer\": \"Ann\"},\n  {\n    \"customer\": \"Bob\"\n  }\n]\n"},
		{"a.jsonl", "{\n\"customer\": \"Ann\"\n}\n{\"customer\": \"Bob\"}"},
	} {
		if got, err := read(t, c[0], c[1], "customer"); err != nil || got != `[["Ann"] ["Bob"]]` {
			t.Errorf("%q: got %s, %v", c[1], got, err)
		}
	}
}

func TestALongTableTakesMemoryInProportion(t *testing.T) {
	const rows = 100_000
	path := filepath.Join(t.TempDir(), "a.csv")
	if err := os.WriteFile(path, []byte("n\n"+strings.Repeat("1\n", rows)), 0o600); err != nil {
		t.Fatal(err)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got, err := Read(path, []string{"n"})
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / rows; err != nil || len(got) != rows || each > 150 {
		t.Errorf("%d rows, of %d bytes each: %v", len(got), each, err)
	}
}

func TestRefusalsGiveTheLine(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"a.csv", "title\nskuu;qty\n1;2\n", `a.csv:2: unknown column "sku"; did you mean "skuu"?`},
		{"a.csv", "sku,qty\n1,2\nTotal\n", "a.csv:3: this row has 1 cell"},
		{"a.csv", "sku\n\n1,5\n", "a.csv:3: this row has 2 cells"},
		{"a.csv", "sku,qty\n\"1,2\n3,4\n", "a.csv:2: extraneous or missing \" in quoted-field"},
		{"a.csv", "sku,sku\n1,2\n", "a.csv:1: two columns"},
		{"a.csv", "sku\nA\n\xc4\n", "a.csv:3: this is not UTF-8"},
		{"a.csv", "sku,qty\n,\n", "a.csv has no rows"},
		{"a.csv", "", "a.csv has no rows"},
		{"a.xlsx", "PK", "save its sheet as CSV"},
		{"a.jsonl", "{\"sku\":1}\n{\"qty\":1}\n", `a.jsonl:2: this row has no "sku"`},
		{"a.jsonl", "{\"sku\":1},\n", "a.jsonl:1: this is not a JSON object"},
		{"a.json", "[{\"sku\":1},\n\n{\"qty\":1}]", `a.json:3: this row has no "sku"`},
		{"a.json", "[{\"sku\":1},\n{\"sku\":2}", "no closing ]"},
		{"a.json", "[{\"sku\":1}]\n[{\"sku\":2}]", "a.json:1: this is not a JSON object"},
		{"a.json", "[\n1]", "a.json:2: this is not a JSON object"},
		{"a.csv", "sku,qty\nA,2\nTotal,2\n", "a.csv:3: the last row is a total"},
		{"a.csv", "sku,weight,price\n,(kg),$\nA,2,3\n", "a.csv:2: this row gives units"},
		{"a.csv", "```csv\nsku\nA\n```\n", "a.csv: remove the ``` lines"},
		{"a.json", "[]", "a.json has no rows"},
		{"a.csv", "SKU,,\nid,name,city\n1,Ann,Rome\n", "a.csv:2: this row has 3 cells, and the header on line 1 has 1"},
	} {
		if _, err := read(t, c.name, c.text, "sku"); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %s", c.text, err, c.want)
		}
	}
}
