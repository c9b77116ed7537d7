package rig

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Ledger is the one client of guestapp's /ledger in a sandbox. It knows what each answer has to say.
type Ledger struct {
	sent, acknowledged, total, inMemory int
	// unanswered are the writes that may or may not have had their effect.
	unanswered []int
}

// Next returns the path of the next write.
func (l *Ledger) Next() string {
	l.sent++
	l.unanswered = append(l.unanswered, l.sent)
	return fmt.Sprintf("/ledger?n=%d&after=%d", l.sent, l.acknowledged)
}

// Check takes the answer to the last write, and returns an error if a write is lost or repeated. It reports whether the app has kept its memory.
func (l *Ledger) Check(answer string) (keptMemory bool, _ error) {
	var fields []int
	for field := range strings.FieldsSeq(answer) {
		n, _ := strconv.Atoi(field) // Any other text fails a check below.
		fields = append(fields, n)
	}
	if len(fields) < 4 || fields[2] != l.acknowledged || fields[len(fields)-1] != l.sent {
		return false, fmt.Errorf("the acknowledged write %d or %d is lost: the answer is %.200q", l.acknowledged, l.sent, answer)
	}
	inMemory, total, added := fields[0], fields[1], fields[3:]
	for _, n := range added {
		at := slices.Index(l.unanswered, n)
		if at < 0 {
			return false, fmt.Errorf("write %d is repeated: the answer is %.200q", n, answer)
		}
		l.unanswered = slices.Delete(l.unanswered, at, at+1)
	}
	if total != l.total+len(added) {
		return false, fmt.Errorf("the ledger had %d writes, and after %d more it has %d", l.total, len(added), total)
	}
	keptMemory = inMemory == l.inMemory+len(added)
	l.acknowledged, l.total, l.inMemory = l.sent, total, inMemory
	return keptMemory, nil
}
