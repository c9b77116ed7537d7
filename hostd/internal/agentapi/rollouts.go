package agentapi

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// ReleasesDir is the guest's folder for uploads, and for the files that releases have replaced.
const ReleasesDir = "/var/lib/rouse-releases"

// PlanRelease has the agent work out what an upload changes, so that a Config can list it. With isEmpty there is no such
// upload, and the release changes no file. It needs sandbox.FeatureDeploys, as the next two do.
func (c *Client) PlanRelease(ctx context.Context, upload string, isEmpty, force bool) error {
	return c.call(ctx, http.MethodPost, fmt.Sprintf("/releases/%s?empty=%t&force=%t", url.PathEscape(upload), isEmpty, force), nil, nil)
}

// PackVolumes writes a tar archive of up to limit bytes with those of the paths that exist, and returns its size.
func (c *Client) PackVolumes(ctx context.Context, volumes []string, to io.Writer, limit int64) (int64, error) {
	resp, err := c.Do(ctx, http.MethodGet, "/volumes?"+url.Values{"path": volumes}.Encode(), nil)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	size, err := io.Copy(to, io.LimitReader(resp.Body, limit+1))
	if size > limit {
		err = errors.New("they are larger than the disk")
	}
	return size, err
}

// RestoreVolumes unpacks what PackVolumes wrote, in place of what the guest has at those paths.
func (c *Client) RestoreVolumes(ctx context.Context, volumes []string, archive io.Reader) error {
	resp, err := c.Do(ctx, http.MethodPut, "/volumes?"+url.Values{"path": volumes}.Encode(), archive)
	if err != nil {
		return fmt.Errorf("its volumes could not be written: %w", err)
	}
	return resp.Body.Close()
}

// StreamExec runs a command to its end, and passes on its output.
func (c *Client) StreamExec(ctx context.Context, exec sandbox.Exec, write func(stream string, data []byte)) (sandbox.Exit, error) {
	body, _ := json.Marshal(exec) // It is a plain struct.
	resp, err := c.Do(ctx, http.MethodPost, "/exec/stream", bytes.NewReader(body))
	if err != nil {
		return sandbox.Exit{}, err
	}
	defer resp.Body.Close()
	lines := bufio.NewScanner(resp.Body)
	for lines.Buffer(nil, 256<<10); lines.Scan(); {
		var output sandbox.Output
		if err := json.Unmarshal(lines.Bytes(), &output); err != nil {
			return sandbox.Exit{}, err
		} else if output.Exit != nil {
			return *output.Exit, nil
		} else if output.Stream == sandbox.Stdout || output.Stream == sandbox.Stderr {
			write(output.Stream, output.Data)
		}
	}
	return sandbox.Exit{}, errors.Join(io.ErrUnexpectedEOF, lines.Err())
}
