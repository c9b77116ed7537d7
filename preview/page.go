package preview

import (
	"bytes"
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"strings"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/linger"
)

//go:embed page.html
var pageSource string

var ownPage = template.Must(template.New("page").Parse(pageSource))

// Page is what a page's template is given.
type Page struct {
	sandbox.Problem
	// Kind is waking, not_listening, not_running, unauthorized, not_found or error.
	Kind    string
	Heading string
	// Refresh is the seconds after which the page should load itself again, or empty if it must not.
	Refresh string
	// Happened, Outcome and Advice are sentences for a visitor: what has happened, what has become of a form, and what
	// to do. The last two may be empty.
	Happened, Outcome, Advice string
}

// Pages answers the requests that do not reach their app. The zero value has Rouse's own page.
type Pages struct {
	custom *template.Template
	// reloads means that custom uses Refresh.
	reloads bool
}

// ParsePages reads an operator's html/template, which is executed with a Page.
func ParsePages(name, source string) (Pages, error) {
	custom, err := template.New(name).Parse(strings.TrimPrefix(source, "\ufeff"))
	for code := range pages {
		if err == nil {
			err = custom.Execute(io.Discard, pageFor(sandbox.ProblemFor(sandbox.Errorf(code, "detail"), "id"), http.MethodGet, "1"))
		}
	}
	if err == nil && strings.TrimSpace(source) == "" {
		err = fmt.Errorf("%s is empty", name)
	}
	return Pages{custom, strings.Contains(source, ".Refresh")}, err
}

func pageFor(problem sandbox.Problem, method, retryAfter string) Page {
	words := wordsFor(problem)
	page := Page{
		Problem: problem, Kind: cmp.Or(pages[problem.Code].kind, "error"),
		Heading: words.heading, Happened: words.happened, Outcome: outcomeOf(problem, method), Advice: words.advice,
	}
	if method == http.MethodGet { // A refresh would turn a form's POST into a GET.
		page.Refresh = retryAfter
	}
	return page
}

// Describe returns the problem for an error from Proxy, and logs the cause that the client is not shown.
func (g *Gate) Describe(r *http.Request, err error) sandbox.Problem {
	problem := sandbox.ProblemFor(err, uuid.NewString())
	if problem.Code == sandbox.CodeNotFound && g.config.Domain.lacksPort(r.Host) {
		problem.Detail = noPort
	}
	if e, ok := errors.AsType[*sandbox.Error](err); (!ok || e.Cause != nil) && r.Context().Err() == nil {
		g.config.Logger.Warn("a preview request failed", "request_id", problem.RequestID, "host", r.Host, "error", err)
	}
	return problem
}

// statusClientGone is what the access log shows for a client that hung up, as with Caddy's own proxy.
const statusClientGone = 499

// Refuse answers with a page if a person will see it, and otherwise with the problem itself.
func (p Pages) Refuse(w http.ResponseWriter, r *http.Request, problem sandbox.Problem) {
	// A read that times out also ends the request's context, but its client is still there to get the 408.
	if r.Context().Err() != nil && problem.Code != sandbox.CodeRequestTimeout {
		w.WriteHeader(statusClientGone)
		return
	}
	if problem.Code != sandbox.CodeBadGateway && problem.Code != sandbox.CodeRequestTimeout { // In those cases the body was being read already.
		defer linger.Discard(w, r)
	}
	w.Header().Set("X-Request-Id", problem.RequestID)
	if !isNavigation(r) {
		problem.Write(w)
		return
	}
	problem.SetHeaders(w.Header())
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	page := pageFor(problem, r.Method, w.Header().Get("Retry-After"))
	own := struct {
		Page
		Query template.URL // As a string, one with a colon would be taken for a scheme and dropped.
	}{page, template.URL(r.URL.RawQuery)}
	var html bytes.Buffer
	if p.custom == nil || p.custom.Execute(&html, page) != nil {
		html.Reset()
		w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'nonce-"+problem.RequestID+"'")
		_ = ownPage.Execute(&html, own) // A test runs it for every kind.
	} else if p.reloads {
		_ = ownPage.ExecuteTemplate(&html, "reload", own)
	}
	w.WriteHeader(problem.Status)
	_, _ = html.WriteTo(w) // Fails only if the client has gone.
}

// isNavigation reports whether a person will see the answer. Browsers send
// Sec-Fetch-Mode only to secure origins, so Accept decides elsewhere.
func isNavigation(r *http.Request) bool {
	if mode := r.Header.Get("Sec-Fetch-Mode"); mode != "" {
		return mode == "navigate"
	}
	return strings.HasPrefix(strings.ToLower(r.Header.Get("Accept")), "text/html")
}
