// Package dashboard serves the dashboard's files. They hold no data: the page asks for an API key, and calls the API with it.
package dashboard

import (
	"embed"
	"net/http"
	"path"
	"strings"
)

// `make build` puts xterm.js in files/third-party. Without it the terminal is plain text.
//
//go:embed files
var files embed.FS

// policy is the dashboard's Content-Security-Policy. Its Trusted Types rule keeps any string from becoming
// markup, whatever the scripts do. xterm.js writes styles of its own.
const policy = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src 'self'; img-src data:; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

var mediaTypes = map[string]string{".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".mjs": "text/javascript", ".txt": "text/plain"}

// Serve answers a path under /dashboard, and reports whether there is something at it. Every page has the same HTML.
func Serve(w http.ResponseWriter, name string) bool {
	// A sandbox's name may look like a file's.
	if path.Ext(name) == "" || strings.HasPrefix(name, "sandboxes/") {
		name = "index.html"
	}
	content, err := files.ReadFile("files/" + name)
	if err != nil {
		return false
	}
	w.Header().Set("Content-Type", mediaTypes[path.Ext(name)]+"; charset=utf-8")
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "no-referrer")
	_, _ = w.Write(content) // Fails only if the client has gone.
	return true
}
