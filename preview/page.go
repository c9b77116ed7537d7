package preview

import (
	_ "embed"
	"errors"
	"html/template"
	"net/http"
	"strings"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

//go:embed page.html
var pageSource string

var page = template.Must(template.New("page").Parse(pageSource))

var headings = map[sandbox.Code]string{
	sandbox.CodeWaking:       "Waking up",
	sandbox.CodeNotListening: "Nothing is listening yet",
	sandbox.CodeNotRunning:   "This sandbox is not running",
	sandbox.CodeUnauthorized: "This preview is private",
	sandbox.CodeNotFound:     "No such preview",
}

// statusClientGone is what the access log shows for a client that hung up, as with Caddy's own proxy.
const statusClientGone = 499

func (g *Gate) refuse(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() != nil {
		w.WriteHeader(statusClientGone)
		return
	}
	problem := sandbox.ProblemFor(err, uuid.NewString())
	if e, ok := errors.AsType[*sandbox.Error](err); !ok || e.Cause != nil {
		g.config.Logger.Warn("a preview request failed", "request_id", problem.RequestID, "host", r.Host, "error", err)
	}
	w.Header().Set("X-Request-Id", problem.RequestID)
	if !isNavigation(r) {
		problem.Write(w)
		return
	}
	problem.SetHeaders(w.Header())
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
	w.WriteHeader(problem.Status)
	data := struct {
		sandbox.Problem
		Heading, Refresh string
	}{Problem: problem, Heading: headings[problem.Code]}
	if r.Method == http.MethodGet { // A refresh would turn a form's POST into a GET.
		data.Refresh = w.Header().Get("Retry-After")
	}
	_ = page.Execute(w, data) // Fails only if the client has gone.
}

// isNavigation reports whether a person will see the answer. Browsers send
// Sec-Fetch-Mode only to secure origins, so Accept decides elsewhere.
func isNavigation(r *http.Request) bool {
	if mode := r.Header.Get("Sec-Fetch-Mode"); mode != "" {
		return mode == "navigate"
	}
	return strings.HasPrefix(strings.ToLower(r.Header.Get("Accept")), "text/html")
}
