package api

import (
	"testing"
	"unicode/utf8"
)

func FuzzWholeCharacters(f *testing.F) {
	f.Add("a€😀é", uint(2))
	f.Add("a€😀é", uint(7))
	f.Add("\xff\xe2", uint(2))
	f.Fuzz(func(t *testing.T, text string, cut uint) {
		data := []byte(text)[:cut%uint(len(text)+1)]
		if whole := wholeCharacters(data); len(data)-whole >= utf8.UTFMax || utf8.ValidString(text) && !utf8.Valid(data[:whole]) {
			t.Fatalf("%q is cut at %d", data, whole)
		}
	})
}

func FuzzParseInput(f *testing.F) {
	for _, seed := range []string{`{"type":"resize","cols":1e9,"rows":1}`, `{"type":"signal","signal":"int"}`, `{"type":"signal","signal":[0]}`, "ls"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if input, err := parseInput(text); err == nil && (input.Resize.Check("") != nil || input.Signal < 0 || input.Signal > 64) {
			t.Fatalf("%q gave %+v", text, input)
		}
	})
}
