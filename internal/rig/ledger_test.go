package rig

import (
	"strings"
	"testing"
)

func TestLedgerNamesLostAndRepeatedWrites(t *testing.T) {
	for answer, want := range map[string]string{
		"6 6 5 7": "", "7 7 5 6 7": "", "1 6 5 7": "forgot", "5 5 4 7": "lost", "6 6 5 6": "lost", "7 7 5 5 7": "repeated", "7 7 5 7 7": "repeated", "6 5 5 7": "had 5", "": "lost",
	} {
		l := Ledger{sent: 5, acknowledged: 5, total: 5, inMemory: 5}
		l.Next()
		l.Next()
		kept, err := l.Check(answer)
		got := map[bool]string{false: "forgot"}[kept]
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%q: got %q, want %q", answer, got, want)
		}
	}
}
