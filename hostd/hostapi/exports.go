package hostapi

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// ExportFile is the first entry of an export. It has the format's version, ExportFormat, and the sandbox's manifest.
const (
	ExportFile   = "export.json"
	ExportFormat = 1
)

// Exports calls a host about the files that hold one sandbox each. It needs sandbox.FeatureExports.
type Exports struct{ Client *Client }

// Export returns such a file, and leaves the sandbox in its state.
func (e Exports) Export(ctx context.Context, id uuid.UUID) (io.ReadCloser, error) {
	resp, err := e.Client.post(ctx, pathOf(id)+"/export", nil)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

// Import makes a sandbox from such a file, and returns once it runs. The call's body is the record as JSON, and then the file.
func (e Exports) Import(ctx context.Context, record sandbox.Record, export io.Reader) (report sandbox.Report, _ error) {
	head, err := json.Marshal(record)
	if err != nil {
		return report, err
	}
	resp, err := e.Client.do(ctx, http.MethodPost, pathOf(record.ID)+"/import", io.MultiReader(bytes.NewReader(head), export))
	if err == nil {
		defer resp.Body.Close()
		err = json.NewDecoder(resp.Body).Decode(&report)
	}
	return report, cutShort(err)
}
