package api

import (
	"flag"
	"maps"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

var update = flag.Bool("update", false, "rewrite docs/openapi.json")

func get(t *testing.T, path string) string {
	w := httptest.NewRecorder()
	if New(Config{}).ServeHTTP(w, httptest.NewRequest("GET", path, nil)); w.Code != 200 {
		t.Fatalf("%s: %d %s", path, w.Code, w.Body)
	}
	return w.Body.String()
}

func TestDocumentInTheManualIsCurrent(t *testing.T) {
	const path = "../../docs/openapi.json"
	served := get(t, "/v1/openapi.json")
	if *update {
		if err := os.WriteFile(path, []byte(served), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if kept, _ := os.ReadFile(path); string(kept) != served {
		t.Fatal("docs/openapi.json differs from the code; run `make openapi`")
	}
}

func TestReferenceIsWholeAndLoadsNothing(t *testing.T) {
	page := get(t, "/v1/docs")
	for _, op := range New(Config{}).(*api).operations {
		if op.access != anyone && (op.summary == "" || !strings.Contains(page, `id="`+op.id+`"`)) {
			t.Errorf("%s is not described", op.pattern)
		}
	}
	if !strings.HasSuffix(page, "</html>\n") || strings.Contains(page, "src=") || strings.Contains(page, "<link") || strings.Contains(page, "://") {
		t.Error("the page is cut, or loads something")
	}
}

func TestReferenceExplainsACreateAndEveryError(t *testing.T) {
	a := New(Config{}).(*api)
	for _, name := range []string{"SandboxRequest", "Sandbox", "Port", "Service", "Exec", "Problem"} {
		for _, field := range fieldsOf(a.huma.OpenAPI().Components.Schemas.Map()[name]) {
			if field.Description == "" {
				t.Errorf("%s.%s is not described", name, field.Name)
			}
		}
	}
	source, _ := os.ReadFile("../sandbox/errors.go")
	codes := regexp.MustCompile(`Code = "(\w+)"`).FindAllStringSubmatch(string(source), -1)
	for _, code := range codes {
		if meanings[sandbox.Code(code[1])] == "" || len(codes) != len(meanings) {
			t.Fatalf("%s is not explained, or one of %d codes is left over", code[1], len(meanings))
		}
	}
	page := get(t, "/v1/docs/")
	for _, id := range slices.Concat(slices.Collect(maps.Keys(examples)), slices.Collect(maps.Keys(refusals))) {
		if !strings.Contains(page, `id="`+id+`"`) {
			t.Errorf("there is no operation %s", id)
		}
	}
}

func TestOnlyABrowserIsLedFromTheRootToTheDashboard(t *testing.T) {
	for accept, want := range map[string]int{"text/html,*/*": 302, "*/*": 404} {
		w, r := httptest.NewRecorder(), httptest.NewRequest("GET", "/", nil)
		r.Header.Set("Accept", accept)
		if New(Config{}).ServeHTTP(w, r); w.Code != want {
			t.Errorf("%s: %d %s", accept, w.Code, w.Body)
		}
	}
}

func TestPathThatIsNotCleanIsOnlyRedirected(t *testing.T) {
	for _, path := range []string{"//v1/sandboxes", "/./v1/keys", "//v1/sandboxes/a/processes"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest("POST", "http://api"+path, nil)
		r.Header.Set(idempotencyHeader, "key")
		if New(Config{}).ServeHTTP(w, r); w.Code != 307 {
			t.Errorf("%s: %d %s", path, w.Code, w.Body)
		}
	}
}
