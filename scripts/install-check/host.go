//go:build ignore

// Command host stands for a program in another module that imports pool.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/mcpquake/mcpquake/pool"
)

func main() {
	p := pool.New(pool.Options{})
	defer p.Shutdown(context.Background())
	if err := p.SetServer("s", pool.Server{Command: os.Args[1:]}); err != nil {
		log.Fatal(err)
	}
	result, err := p.Client("s", "me").CallTool(context.Background(), "echo", map[string]any{"message": "imported"})
	fmt.Println(result, err)
}
