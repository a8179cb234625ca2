package main

import (
	_ "embed"
	"encoding/json"
	"errors"
	"strings"
)

//go:embed launcher.cjs
var launcher []byte

func (p platform) npmName() string { return "@" + project + "/" + p.npmOS + "-" + p.npmCPU }

// npmProgram holds the program for one platform. npm installs only the one that fits, so no script has to.
func (r release) npmProgram(p platform) (file, error) {
	program, err := r.program(p)
	if err != nil {
		return file{}, err
	}
	// Yarn would otherwise leave the program inside a zip file.
	return r.npmPackage(p.npmName(), map[string]any{"os": []string{p.npmOS}, "cpu": []string{p.npmCPU}, "preferUnplugged": true}, program)
}

// npmLauncher is the package that users name.
func (r release) npmLauncher() (file, error) {
	programs := map[string]string{}
	for _, p := range r.platforms {
		programs[p.npmName()] = r.version.npm
	}
	const script = "launcher.cjs"
	return r.npmPackage(project, map[string]any{"bin": map[string]string{project: script}, "engines": map[string]string{"node": ">=18"},
		"optionalDependencies": programs}, file{script, launcher, true})
}

func (r release) npmPackage(name string, manifest map[string]any, content file) (file, error) {
	manifest["name"], manifest["version"], manifest["description"], manifest["license"] = name, r.version.npm, summary, "MIT"
	manifest["repository"] = map[string]string{"type": "git", "url": "git+" + home + ".git"}
	encoded, encodeErr := json.MarshalIndent(manifest, "", "  ")
	texts, readErr := read(r.source, "LICENSE", "README.md")
	if err := errors.Join(encodeErr, readErr); err != nil {
		return file{}, err
	}
	base := strings.NewReplacer("@", "", "/", "-").Replace(name)
	return tarred(base+"-"+r.version.npm+".tgz", under("package", append(texts, file{name: "package.json", data: encoded}, content)))
}
