// Package templates is the `rouse template` command.
package templates

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/local"
	"github.com/rouse-proxy/rouse/cmd/rouse/internal/progress"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Usage is the command's syntax.
const Usage = "list | add [--shared] <name> <image, archive, folder or -> | remove <name>"

// Run runs one subcommand.
func Run(args []string, shared bool) error {
	switch {
	case len(args) == 1 && args[0] == "list":
		return list()
	case len(args) == 3 && args[0] == "add":
		added, err := add(args[1], args[2], shared)
		if err == nil {
			fmt.Printf("Added %s (%s)\n", added.Name, added.ID)
		}
		return err
	case len(args) == 2 && args[0] == "remove":
		return call(http.MethodDelete, "/"+url.PathEscape(args[1]), nil, func(io.Reader) error { return nil })
	}
	return errors.New("usage: rouse template " + Usage)
}

func call(method, path string, body io.Reader, read func(io.Reader) error) error {
	server, err := local.Find()
	if err != nil {
		return err
	}
	req, err := http.NewRequest(method, server.URL+"/v1/templates"+path, body)
	if err != nil {
		return fmt.Errorf("ROUSE_URL: %w", err)
	}
	req.Header.Set("X-API-Key", server.Key)
	req.Header.Set("Accept", "application/json, text/event-stream")
	if method == http.MethodPut {
		req.Header.Set("Expect", "100-continue") // A refusal then comes before the upload, and is not lost to a reset.
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return fmt.Errorf("start Rouse, or set ROUSE_URL: %w", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusBadRequest {
		return sandbox.ErrorFrom(resp)
	}
	return read(resp.Body)
}

func into(value any) func(io.Reader) error {
	return func(body io.Reader) error { return json.NewDecoder(body).Decode(value) }
}

func list() error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tWORKSPACE\tID")
	for cursor, more := "", true; more; more = cursor != "" {
		var page struct {
			Items []sandbox.Template
			Next  string `json:"next_cursor"`
		}
		if err := call(http.MethodGet, "?cursor="+url.QueryEscape(cursor), nil, into(&page)); err != nil {
			return err
		}
		for _, t := range page.Items {
			fmt.Fprintf(table, "%s\t%s\t%s\n", t.Name, cmp.Or(t.Workspace, "(shared)"), t.ID)
		}
		cursor = page.Next
	}
	return table.Flush()
}

func add(name, source string, shared bool) (added sandbox.Template, err error) {
	bar := progress.New("unpacking")
	defer bar.End()
	var archive io.Reader = os.Stdin
	switch info, err := os.Stat(source); {
	case source == "-":
	case err != nil && (strings.ContainsAny(source[:min(1, len(source))], "./") || strings.Contains(source, ".tar") || strings.HasSuffix(source, ".tgz")):
		return added, err
	case err != nil:
		return pull(name, source, shared, bar)
	case info.IsDir():
		reader, writer := io.Pipe()
		go func() {
			folder := tar.NewWriter(writer)
			writer.CloseWithError(errors.Join(folder.AddFS(os.DirFS(source)), folder.Close()))
		}()
		archive = reader
	default:
		file, err := os.Open(source)
		if err != nil {
			return added, err
		}
		defer file.Close()
		archive = file
		bar.Expect(info.Size())
	}
	err = call(http.MethodPut, fmt.Sprintf("/%s?shared=%t", url.PathEscape(name), shared), io.TeeReader(archive, bar), into(&added))
	return added, err
}

func pull(name, image string, shared bool, bar *progress.Bar) (added sandbox.Template, err error) {
	request, _ := json.Marshal(map[string]any{"name": name, "image": image, "shared": shared}) // Strings always marshal.
	err = call(http.MethodPost, "", bytes.NewReader(request), func(body io.Reader) error {
		lines := bufio.NewScanner(body)
		lines.Buffer(nil, 1<<20)
		var pulled sandbox.Progress
		for event := ""; lines.Scan(); {
			field, value, _ := strings.Cut(lines.Text(), ": ")
			switch {
			case field == "event":
				event = value
			case field != "data":
			case event == "progress" && json.Unmarshal([]byte(value), &pulled) == nil:
				bar.Set(pulled.Done, pulled.Total)
			case event == "template":
				return json.Unmarshal([]byte(value), &added)
			case event == "error":
				return sandbox.ErrorFrom(&http.Response{Body: io.NopCloser(strings.NewReader(value))})
			}
		}
		return errors.Join(errors.New("the answer ended early"), lines.Err())
	})
	return added, err
}
