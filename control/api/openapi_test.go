package api

import (
	"flag"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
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

func TestPathThatIsNotCleanIsOnlyRedirected(t *testing.T) {
	for _, path := range []string{"//v1/sandboxes", "/./v1/keys", "//v1/sandboxes/a/processes"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest("POST", "http://api"+path, nil)
		r.Header.Set(idempotencyHeader, "key")
		if New(Config{}).ServeHTTP(w, r); w.Code != 307 {
			t.Errorf("%s: %d %s", path, w.Code, w.Body)
		}
	}
}
