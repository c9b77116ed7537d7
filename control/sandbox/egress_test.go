package sandbox

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestEgressKeepsNamesAsTheyWereWritten(t *testing.T) {
	request := EgressRequest{Allow: []string{"PyPI.org.", "203.0.113.7", " *.Example.com"}, Deny: []string{"*", "_x.1-a"}}
	egress, err := request.parse()
	allow, deny := egress.Names()
	if got := fmt.Sprint(egress.Allow, egress.Deny, allow, deny, err); got != "[203.0.113.7/32] [] [pypi.org *.example.com] [* _x.1-a] <nil>" {
		t.Errorf("got %s", got)
	}
	if spec := (Spec{Egress: egress}); !reflect.DeepEqual(egress.Entries(), request) || !spec.Needs().Has(FeatureEgressNames) {
		t.Errorf("the entries are %v, and they need %q", egress.Entries(), spec.Needs())
	}
}

func TestEgressWithoutNamesIsStoredAsInTheFirstRelease(t *testing.T) {
	egress, err := EgressRequest{Allow: []string{"203.0.113.7"}}.parse()
	stored, _ := json.Marshal(egress)
	shown, _ := json.Marshal(egress.Entries())
	if want := `{"allow":["203.0.113.7/32"]}`; err != nil || string(stored) != want || string(shown) != want || egress.hasNames() {
		t.Errorf("stored as %s and shown as %s, %v", stored, shown, err)
	}
}

func TestBadEgressEntriesAreExplained(t *testing.T) {
	for mention, entries := range map[string][]string{
		"no scheme or port": {"https://a.test", "a.test:443", "a.test/x", "a..test", ".a.test", "a.test..", "*a.test", "a.*.test", "10.0.*", "*.1", "bücher.test", "\u212a.test", "::1"},
		"IPv4 addresses":    {"", "203.0.113", "203.0.113.256"},
		"could mean":        {"10.1.2.3/8"},
		"253 characters":    {strings.Repeat("a", 64) + ".test", strings.Repeat("a.", 127) + "a", "a.test" + strings.Repeat(" ", 300)},
	} {
		for _, entry := range entries {
			if _, err := (EgressRequest{Deny: []string{entry}}).parse(); err == nil || !strings.Contains(err.Error(), mention) || !strings.Contains(err.Error(), "egress.deny") {
				t.Errorf("%q gave %v", entry, err)
			}
		}
	}
	if _, err := (EgressRequest{Allow: slices.Repeat([]string{"a.test"}, maxEgressRanges+1)}).parse(); err == nil {
		t.Error("too many names were taken")
	}
}

func FuzzEgressEntry(f *testing.F) {
	for _, entry := range []string{"*.Example.com.", "203.0.113.0/24", "*"} {
		f.Add(entry)
	}
	f.Fuzz(func(t *testing.T, entry string) {
		egress, err := EgressRequest{Allow: []string{entry}}.parse()
		if err != nil {
			return
		}
		names, _ := egress.Names()
		if len(names)+len(egress.Allow) != 1 {
			t.Fatalf("%q is the names %q and the ranges %v", entry, names, egress.Allow)
		}
		for _, name := range names {
			if again, _ := hostNameIn(name); again != name || strings.Trim(strings.TrimPrefix(name, "*"), "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
				t.Errorf("%q is the name %q", entry, name)
			}
		}
	})
}
