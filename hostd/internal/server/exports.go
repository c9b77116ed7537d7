package server

import (
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/backups"
)

func export(archiver *backups.Archiver) handler {
	return func(w http.ResponseWriter, r *http.Request, id uuid.UUID) error {
		if err := decode(r, new(struct{})); err != nil {
			return err
		}
		var begun bool
		err := archiver.Export(r.Context(), id, func() io.Writer { begun = true; return impatient{w} })
		if err != nil && begun {
			archiver.Registry.Log.Warn("an export was cut short", "sandbox", id, "error", err)
			panic(http.ErrAbortHandler) // A cut answer must not look whole.
		}
		return err
	}
}

// impatient fails once its client has read nothing for a minute.
type impatient struct{ to http.ResponseWriter }

func (w impatient) Write(data []byte) (int, error) {
	_ = http.NewResponseController(w.to).SetWriteDeadline(time.Now().Add(time.Minute)) // A failure shows in the write.
	return w.to.Write(data)
}

func importSandbox(archiver *backups.Archiver) handler {
	return func(w http.ResponseWriter, r *http.Request, _ uuid.UUID) error {
		var record sandbox.Record
		body := json.NewDecoder(r.Body)
		if err := body.Decode(&record); err != nil {
			return err
		}
		report, err := archiver.Import(r.Context(), record, io.MultiReader(body.Buffered(), r.Body))
		if err == nil {
			_ = json.NewEncoder(w).Encode(report) // Fails only if the edge has gone.
		}
		return err
	}
}
