//go:build linux

// Bench compares the cost of load generators against one cheap server. scripts/bench runs it.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		must(roles[os.Args[1]](os.Args[2:]))
		return
	}
	rounds := flag.Int("rounds", 5, "how many times each contender runs")
	only := flag.String("only", "", "run only the measures whose title matches")
	released := flag.String("released", "", "the binary of an earlier release, to measure beside this one")
	flag.Parse()
	work, err := os.MkdirTemp("", "bench")
	must(err)
	defer os.RemoveAll(work)

	fmt.Println("| Measure | mcpquake | Against | Ratio (range) |\n|---|---|---|---|")
	earlier := measures(&lab{work: work, program: *released})
	for i, m := range measures(&lab{work: work, program: "mcpquake"}) {
		if *released != "" {
			m.contenders = append(m.contenders, contender{"the release", earlier[i].contenders[0].take})
		}
		if regexp.MustCompile(*only).MatchString(m.title) {
			m.report(m.run(*rounds))
		}
	}
}

var roles = map[string]func([]string) error{"server": serve, "stock": stock}

// measure is one figure, taken of mcpquake and then of each rival.
type measure struct {
	title, unit string
	contenders  []contender
}

type contender struct {
	name string
	take func() float64
}

// run reverses the order each round, so that drift hits every contender.
func (m measure) run(rounds int) [][]float64 {
	figures := make([][]float64, len(m.contenders))
	for round := range rounds {
		for i := range m.contenders {
			if round%2 == 1 {
				i = len(m.contenders) - 1 - i
			}
			figures[i] = append(figures[i], m.contenders[i].take())
		}
	}
	return figures
}

// report takes each ratio within a round, and then their median.
func (m measure) report(figures [][]float64) {
	own := text.Figure(median(figures[0])) + " " + m.unit
	if len(figures) == 1 {
		fmt.Printf("| %s | %s | | |\n", m.title, own)
	}
	for i, rival := range figures[1:] {
		var ratios []float64
		for round := range rival {
			ratios = append(ratios, figures[0][round]/rival[round])
		}
		fmt.Printf("| %s | %s | %s: %s %s | %.2f (%.2f–%.2f) |\n", m.title, own, m.contenders[i+1].name,
			text.Figure(median(rival)), m.unit, median(ratios), slices.Min(ratios), slices.Max(ratios))
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func words(format string, args ...any) []string { return strings.Fields(fmt.Sprintf(format, args...)) }

func must(err error) {
	if err != nil {
		log.Panic(err)
	}
}
