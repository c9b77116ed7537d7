package preview

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

var testID = uuid.MustParse("0b2c3d4e-0000-4000-8000-00000000abcd")

func TestHostNames(t *testing.T) {
	domain, _ := ParseDomain("*.Preview.Example.com.")
	for form, want := range map[string]string{
		"3000-%s.preview.example.com":       "3000",
		"3000-%s.PREVIEW.example.com.:8080": "3000",
		"03000-%s.preview.example.com":      "malformed",
		"65536-%s.preview.example.com":      "malformed",
		"1021-%s.preview.example.com":       "malformed",
		"80-%s.extra.preview.example.com":   "malformed",
		"+80-%s.preview.example.com":        "other",
		"80-%s.notpreview.example.com":      "other",
		"80-%s.preview.example.com.evil":    "other",
		"api-%s.preview.example.com":        "other",
	} {
		got := "other"
		if target, ok := domain.Match(fmt.Sprintf(form, testID)); target.ID == testID {
			got = fmt.Sprint(target.Port)
		} else if ok {
			got = "malformed"
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", form, got, want)
		}
	}
}

func TestPreviewURLs(t *testing.T) {
	for _, c := range [][3]string{
		{"localhost", "http://127.0.0.1:8080", "http://80-%s.localhost:8080"},
		{"p.example", "https://api.example", "https://80-%s.p.example"},
		{"https://p.example/", "http://[::1]:8080", "https://80-%s.p.example"},
		{"http://p.example:81", "https://api.example", "http://80-%s.p.example:81"},
	} {
		domain, err := ParseDomain(c[0])
		if got := domain.URL(httptest.NewRequest("GET", c[1], nil), testID, 80); err != nil || got != fmt.Sprintf(c[2], testID) {
			t.Errorf("%v: got %s, %v", c, got, err)
		}
	}
	for _, bad := range []string{"", "a b", "127.0.0.1", "p.example:8080", "ftp://p.example", "https://p.example/path"} {
		if _, err := ParseDomain(bad); err == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}

func FuzzMatch(f *testing.F) {
	f.Add("3000-" + testID.String() + ".localhost.:80")
	domain, _ := ParseDomain("localhost")
	f.Fuzz(func(t *testing.T, host string) {
		target, _ := domain.Match(host)
		if target == (Target{}) {
			return
		}
		if !strings.HasPrefix(strings.ToLower(host), fmt.Sprintf("%d-%s.localhost", target.Port, target.ID)) || target.Port == sandbox.AgentPort {
			t.Errorf("%q leads to %+v", host, target)
		}
	})
}
