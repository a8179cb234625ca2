// Command typecheck checks packages, and all that they import, for the system that
// its first argument names. It reads source, which is several times quicker than a cross-build.
package main

import (
	"fmt"
	"os"

	"golang.org/x/tools/go/packages"
)

func main() {
	if len(os.Args) < 3 {
		fmt.Fprintln(os.Stderr, "usage: typecheck GOOS PACKAGE...")
		os.Exit(2)
	}
	env := append(os.Environ(), "GOOS="+os.Args[1], "CGO_ENABLED=0", "GOFLAGS=")
	loaded, err := packages.Load(&packages.Config{Mode: packages.LoadAllSyntax, Env: env}, os.Args[2:]...)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	if err != nil || packages.PrintErrors(loaded) > 0 {
		os.Exit(1)
	}
}
