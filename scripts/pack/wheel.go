package main

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// wheel holds the program as a script, which an installer puts on the path with no wrapper around it.
func (r release) wheel(p platform) (file, error) {
	program, programErr := r.program(p)
	readme, readmeErr := fs.ReadFile(r.source, "README.md")
	license, licenseErr := fs.ReadFile(r.source, "LICENSE")
	if err := errors.Join(programErr, readmeErr, licenseErr); err != nil {
		return file{}, err
	}
	metadata := fmt.Sprintf("Metadata-Version: 2.4\nName: %s\nVersion: %s\nSummary: %s\nLicense-Expression: MIT\nLicense-File: LICENSE\n"+
		"Project-URL: Source, %s\nDescription-Content-Type: text/markdown\n\n%s", project, r.version.python, summary, home, readme)
	wheel := "Wheel-Version: 1.0\nGenerator: " + project + "\nRoot-Is-Purelib: false\n"
	for tag := range strings.SplitSeq(p.wheelTag, ".") {
		wheel += "Tag: py3-none-" + tag + "\n"
	}
	name := project + "-" + r.version.python
	files := append(under(name+".data/scripts", []file{program}), under(name+".dist-info", []file{
		{name: "METADATA", data: []byte(metadata)}, {name: "WHEEL", data: []byte(wheel)}, {name: "licenses/LICENSE", data: license}})...)

	record := file{name: name + ".dist-info/RECORD"}
	for _, f := range files {
		sum := sha256.Sum256(f.data)
		record.data = fmt.Appendf(record.data, "%s,sha256=%s,%d\n", f.name, base64.RawURLEncoding.EncodeToString(sum[:]), len(f.data))
	}
	record.data = fmt.Appendf(record.data, "%s,,\n", record.name)
	return zipped(name+"-py3-none-"+p.wheelTag+".whl", append(files, record))
}
