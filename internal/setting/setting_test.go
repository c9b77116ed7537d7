package setting

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

type stored struct {
	Size  int
	Label string
	Ends  time.Time
}

type change struct {
	Size  *int    `json:"max_size,omitempty" initial:"2" range:"2,8,off" unit:"slots"`
	Label *string `json:"label,omitempty" since:"1"`
	Lease *int64  `json:"lease_seconds,omitempty" since:"1" countdown:"Ends" caddyfile:"-"`
	Other *[]int  `json:"other"`
}

func TestTagsGiveNamesChecksAndFeatures(t *testing.T) {
	var names []string
	for _, s := range All[change]() {
		names = append(names, s.Flag+"/"+s.Option)
	}
	if got := fmt.Sprint(names, Features[change](func(Setting) bool { return true })); got != "[max-size/max_size label/label lease/] [max_size]" {
		t.Errorf("the flags, options and features are %s", got)
	}
	var kept stored
	now := time.Unix(1000, 0).UTC()
	if err := Apply(Initial[change](), &kept, now); err != nil || kept != (stored{Size: 2}) {
		t.Errorf("the initial values are %+v: %v", kept, err)
	}
	if err := Apply(change{Size: new(0), Lease: new(int64(5))}, &kept, now); err != nil || kept != (stored{Ends: now.Add(5 * time.Second)}) {
		t.Errorf("a change gave %+v: %v", kept, err)
	}
	for want, bad := range map[string]change{"max_size must be 0, or between 2 and 8 slots, not 9": {Size: new(9)}, "label is limited": {Label: new("\x00")}} {
		if err := Apply(bad, &kept, now); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("want %q; got %v", want, err)
		}
	}
	if left := WithoutUnchanged(change{Size: new(0), Label: new("new")}, kept); left.Size != nil || left.Label == nil {
		t.Errorf("what changes is %+v", left)
	}
}
