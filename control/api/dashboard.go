package api

import (
	"cmp"
	"net/http"

	"github.com/rouse-proxy/rouse/control/internal/dashboard"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

func addDashboard(a *api) {
	serve := func(w http.ResponseWriter, r *http.Request) error {
		if !dashboard.Serve(w, cmp.Or(r.PathValue("file"), "index.html")) {
			return sandbox.Errorf(sandbox.CodeNoRoute, "the dashboard has no such file; it is at /dashboard")
		}
		return nil
	}
	a.open("GET /dashboard", serve)
	a.open("GET /dashboard/{file}", serve)
}
