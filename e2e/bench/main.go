// Command bench measures Rouse against its baselines, in interleaved rounds of
// one run, and fails if a target is missed. Run it with `make bench`.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/rouse-proxy/rouse/e2e/internal/rig"
	"github.com/rouse-proxy/rouse/internal/isolated"
)

// row is one line of the table: a measure, its baseline and its target.
type row struct {
	measure, rouse, against, baseline, result, target string
	met                                               bool
}

func main() {
	wakes := flag.Int("wakes", 31, "rounds of each wake")
	rounds := flag.Int("rounds", 7, "rounds of each warm load")
	length := flag.Duration("length", 2*time.Second, "length of one round of warm load")
	only := flag.String("only", "warm,wakes,files,lists,forks", "the parts to run; on Firecracker, only the last three can")
	flag.Parse()
	isolated.Enter()

	b := new(bench)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer b.cleanUp()
		start := sync.OnceValues(func() (*rig.Up, *rig.Sandbox) {
			up := rig.StartUp(b)
			return up, up.CreateApp()
		})
		parts := map[string]func() []row{
			"warm":  func() []row { up, app := start(); return measureWarm(b, up, app, *rounds, *length) },
			"wakes": func() []row { up, app := start(); return measureWakes(b, up, app, *wakes) },
			"files": func() []row { return measureFiles(b) },
			"lists": func() []row { return measureLists(b, 101) },
			"forks": func() []row { return measureForks(b) },
		}
		var rows []row
		for name := range strings.SplitSeq(*only, ",") {
			if parts[name] == nil {
				b.Fatalf("there is no part %q", name)
			}
			rows = append(rows, parts[name]()...)
		}
		b.print(rows)
	}()
	<-done
	if b.failed {
		os.Exit(1)
	}
}

func (b *bench) print(rows []row) {
	fmt.Printf("\nMedians, on %d cores:\n\n", runtime.NumCPU())
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Measure\tRouse\tAgainst\tBaseline\tResult\tTarget\t")
	for _, r := range rows {
		verdict := "met"
		if !r.met {
			verdict, b.failed = "MISSED", true
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", r.measure, r.rouse, r.against, r.baseline, r.result, r.target, verdict)
	}
	rig.Must(b, table.Flush())
}

// interleave runs both in turn, each going first in half the rounds, and returns their medians.
func interleave(rounds int, first, second func() float64) (float64, float64) {
	var samples [2][]float64
	for i := range 2 * rounds {
		side := (i + i/2) % 2
		samples[side] = append(samples[side], []func() float64{first, second}[side]())
	}
	slices.Sort(samples[0])
	slices.Sort(samples[1])
	return samples[0][rounds/2], samples[1][rounds/2]
}

// bench stands in for a test, for the rig.
type bench struct {
	cleanups []func()
	failed   bool
	broken   bool
}

func (b *bench) Helper() {}

func (b *bench) Cleanup(fn func()) { b.cleanups = append(b.cleanups, fn) }

func (b *bench) Failed() bool { return b.broken }

func (b *bench) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (b *bench) Errorf(format string, args ...any) {
	b.Logf(format, args...)
	b.failed, b.broken = true, true
}

func (b *bench) Fatalf(format string, args ...any) {
	b.Errorf(format, args...)
	runtime.Goexit()
}

// TempDir is under /var/tmp, because /tmp is often a tmpfs, where a sync costs nothing.
func (b *bench) TempDir() string {
	dir, err := os.MkdirTemp("/var/tmp", "rouse-bench-")
	rig.Must(b, err)
	b.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (b *bench) cleanUp() {
	for _, fn := range b.cleanups {
		defer fn()
	}
}
