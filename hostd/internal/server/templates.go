package server

import (
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host"
	"github.com/rouse-proxy/rouse/hostd/internal/hostpath"
	"github.com/rouse-proxy/rouse/hostd/internal/template"
)

const progressPeriod = 100 * time.Millisecond

func addTemplate(h *host.Host, store *template.Store, registries []string) handler {
	return func(w http.ResponseWriter, r *http.Request, _ uuid.UUID) error {
		query := r.URL.Query()
		send := func(event hostapi.ImportEvent) {
			_ = json.NewEncoder(w).Encode(event) // An edge that has gone also ends the request's context.
			_ = http.NewResponseController(w).Flush()
		}
		var draft *template.Draft
		var err error
		if image := query.Get("image"); query.Has("like") {
			var like sandbox.Template
			body := json.NewDecoder(r.Body)
			if err = body.Decode(&like); err == nil {
				draft, err = store.ImportLike(like, io.MultiReader(body.Buffered(), r.Body))
			}
		} else if image == "" {
			draft, err = store.Import(r.Body)
		} else {
			var told time.Time
			var login hostapi.Login
			body, _ := io.ReadAll(r.Body)
			_ = json.Unmarshal(body, &login) // An edge of the first release sends no body.
			draft, err = store.Pull(r.Context(), image, registries, login, func(progress sandbox.Progress) {
				if time.Since(told) > progressPeriod || progress.Done == progress.Total {
					told = time.Now()
					send(hostapi.ImportEvent{Progress: &progress})
				}
			})
		}
		var added sandbox.Template
		if err == nil {
			defer draft.Discard()
			err = store.Share(draft, query.Get("workspace"))
		}
		if err == nil {
			added, err = h.Library.Templates.Name(draft, hostapi.TemplateName{Workspace: query.Get("workspace"), Name: query.Get("name")})
		}
		if err != nil {
			h.Log.Warn("could not add a template", "error", err)
			send(hostapi.ImportEvent{Problem: new(hostpath.Problem(h.Dir, err))})
		} else {
			send(hostapi.ImportEvent{Template: &added})
		}
		return nil
	}
}
