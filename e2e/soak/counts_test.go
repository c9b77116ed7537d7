package soak

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// counts are what one worker, one run or all runs have done.
type counts struct {
	Runs, Faults int
	// These count the wakes from each state.
	Paused, Hibernated, Stopped int
	// Writes were acknowledged, and so was the sleep before each of Rounds. Boots counts the times that a fault has cost a guest its memory.
	Writes, Rounds, Boots int
	// Requests are the sleeps and the writes. InFaults overlapped a fault, and Refused are those of them that failed.
	Requests, InFaults, Refused int
}

func one(holds bool) int { return map[bool]int{true: 1}[holds] }

func (c *counts) add(more counts) {
	own, other := reflect.ValueOf(c).Elem(), reflect.ValueOf(more)
	for i := range own.NumField() {
		own.Field(i).SetInt(own.Field(i).Int() + other.Field(i).Int())
	}
}

func (c counts) wakes() int { return c.Paused + c.Hibernated + c.Stopped }

func (c counts) String() string {
	return fmt.Sprintf("%d runs, %d wakes (%d from paused, %d from hibernated, %d from stopped), %d acknowledged writes, %d requests; "+
		"%d faults, which cost a guest its memory %d times; of the %d requests during them %d were refused (%.1f%%)",
		c.Runs, c.wakes(), c.Paused, c.Hibernated, c.Stopped, c.Writes, c.Requests, c.Faults, c.Boots, c.InFaults, c.Refused, 100*float64(c.Refused)/float64(max(c.InFaults, 1)))
}

// addRun appends a run to the file of runs, and returns their sum.
func addRun(t *testing.T, latest counts) (sum counts) {
	file, err := os.OpenFile(rig.Path(*runsFile), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	rig.Must(t, err)
	defer file.Close()
	for earlier := json.NewDecoder(file); earlier.More(); {
		var run counts
		rig.Must(t, earlier.Decode(&run))
		sum.add(run)
	}
	rig.Must(t, json.NewEncoder(file).Encode(latest))
	sum.add(latest)
	return sum
}
