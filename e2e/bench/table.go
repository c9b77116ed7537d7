package main

import (
	"fmt"
	"os"
	"runtime"
	"text/tabwriter"
	"time"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// row is one line of the table: a measure, its baseline and its target.
type row struct {
	measure, rouse, against, baseline, result, target string
	missed                                            bool
	// ratio is set in the rows that have a goal with an aim, which are those of the plot.
	ratio float64
	goal  goal
}

// goal bounds a ratio. Its aim is the better figure that is not required, and the zero goal is none.
type goal struct {
	limit, aim float64
	atLeast    bool
}

func atMost(limit, aim float64) goal  { return goal{limit, aim, false} }
func atLeast(limit, aim float64) goal { return goal{limit, aim, true} }

func (g goal) reaches(ratio, bound float64) bool {
	return g.atLeast && ratio >= bound || !g.atLeast && ratio <= bound
}

// compare adds the row for a ratio. unit formats one figure.
func (b *bench) compare(measure, unit string, ours float64, against string, theirs float64, g goal) {
	r := row{
		measure: measure, rouse: fmt.Sprintf(unit, ours), against: against, baseline: fmt.Sprintf(unit, theirs),
		result: fmt.Sprintf("%.2fx", ours/theirs), goal: g,
	}
	if g.limit > 0 {
		r.target, r.missed = fmt.Sprintf("at most %gx", g.limit), !g.reaches(ours/theirs, g.limit)
	}
	if g.atLeast {
		r.target = fmt.Sprintf("at least %gx", g.limit)
	}
	if g.aim > 0 {
		r.ratio = ours / theirs
	}
	b.rows = append(b.rows, r)
}

// note adds a figure that has no baseline and no target.
func (b *bench) note(measure, unit string, figure float64) {
	b.rows = append(b.rows, row{measure: measure, rouse: fmt.Sprintf(unit, figure)})
}

// print reports whether every target is met.
func (b *bench) print(took time.Duration) bool {
	fmt.Printf("\nMedians, on %d cores, in %v:\n\n", runtime.NumCPU(), took.Round(time.Second))
	table, met := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0), true
	fmt.Fprintln(table, "Measure\tRouse\tAgainst\tBaseline\tResult\tTarget\t\tAim\t")
	for _, r := range b.rows {
		var verdict, aim string
		if r.missed {
			verdict, met = "MISSED", false
		} else if r.target != "" {
			verdict = "met"
		}
		if r.goal.aim > 0 {
			aim = fmt.Sprintf("%gx\t%s", r.goal.aim, map[bool]string{true: "reached", false: "not reached"}[r.goal.reaches(r.ratio, r.goal.aim)])
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", r.measure, r.rouse, r.against, r.baseline, r.result, r.target, verdict, aim)
	}
	rig.Must(b, table.Flush())
	if *plotFile != "" {
		rig.Must(b, os.WriteFile(*plotFile, plot(b.rows), 0o644))
	}
	return met
}
