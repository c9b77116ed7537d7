package server

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host"
	"github.com/rouse-proxy/rouse/hostd/internal/host/replication"
)

func TestFieldOfALaterReleaseIsRefusedByName(t *testing.T) {
	w, r := httptest.NewRecorder(), httptest.NewRequest("POST", "/v1/sandboxes/"+uuid.NewString()+"/change", strings.NewReader(`{"put_port": {"port": 80, "later_setting": true}}`))
	r.Header.Set("Authorization", "Bearer edge")
	New(Config{Host: &host.Host{Replication: new(replication.Replicator)}, Tokens: hostapi.Tokens{Edge: "edge"}}).ServeHTTP(w, r)
	if body := w.Body.String(); w.Code != 409 || !strings.Contains(body, "FEATURE_UNSUPPORTED") || !strings.Contains(body, "later_setting") {
		t.Fatalf("got %d %s", w.Code, body)
	}
}
