package rouse_test

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

func TestExcludesMatchAsInTheOtherSDKs(t *testing.T) {
	var cases struct {
		Files, Refused []string
		LeftOut        map[string][]string `json:"left_out"`
	}
	data, err := os.ReadFile("../../testdata/excludes.json")
	if err != nil {
		t.Fatal(err)
	} else if err := json.Unmarshal(data, &cases); err != nil {
		t.Fatal(err)
	}
	for pattern, want := range cases.LeftOut {
		excludes, err := rouse.ParseExcludes([]string{pattern})
		got := slices.DeleteFunc(slices.Clone(cases.Files), func(file string) bool { return !excludes.Match(file, false) })
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q leaves out %q with the error %v, want %q", pattern, got, err, want)
		}
	}
	for _, pattern := range cases.Refused {
		if _, err := rouse.ParseExcludes([]string{pattern}); err == nil {
			t.Errorf("%q was accepted", pattern)
		}
	}
}
