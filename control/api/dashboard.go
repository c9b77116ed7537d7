package api

import (
	"net/http"

	"github.com/rouse-proxy/rouse/control/internal/dashboard"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

func addDashboard(a *api) {
	serve := func(w http.ResponseWriter, r *http.Request) error {
		if !dashboard.Serve(w, r.PathValue("path")) {
			return sandbox.Errorf(sandbox.CodeNoRoute, "the dashboard has no such file; it is at /dashboard")
		}
		return nil
	}
	a.open("GET /dashboard", serve)
	a.open("GET /dashboard/{path...}", serve)
}

// leadToDashboard redirects a browser that has asked for the root, and reports whether it did.
func leadToDashboard(w http.ResponseWriter, r *http.Request) bool {
	isVisit := r.URL.Path == "/" && r.Method == http.MethodGet && accepts(r, "text/html")
	if isVisit {
		http.Redirect(w, r, "/dashboard", http.StatusFound)
	}
	return isVisit
}
