package e2e

import (
	"archive/tar"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// escapes are archives that a guest might send to reach a folder named outside, which is next to the download's and has the file "kept".
func escapes(outside string) map[string][]tarEntry {
	file := func(name string) tarEntry { return tarEntry{tar.Header{Name: name, Mode: 0o644}, "planted"} }
	other := func(kind byte, name, target string) tarEntry {
		return tarEntry{Header: tar.Header{Typeflag: kind, Name: name, Linkname: target, Mode: 0o755}}
	}
	door := other(tar.TypeSymlink, "door", outside)
	return map[string][]tarEntry{
		"dots":           {file("../outside/planted")},
		"absolute":       {file(outside + "/planted")},
		"link":           {door, file("door/planted")},
		"link-as-folder": {door, other(tar.TypeDir, "door", ""), other(tar.TypeDir, "door/planted", "")},
		"link-as-top":    {other(tar.TypeSymlink, ".", outside), file("planted")},
		"hard-link":      {other(tar.TypeLink, "a", "../outside/kept"), file("a")},
		"hard-link-door": {door, other(tar.TypeLink, "a", "door/kept"), file("a")},
	}
}

// startEscapingGuests returns the URL of a stand-in for the API. Its sandboxes have the names in escapes, and answer a
// download of the path outside with their archives.
func startEscapingGuests(t *testing.T) string {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /v1/sandboxes/{id}/fs/archive", func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(tarOf(t, escapes(r.FormValue("path"))[r.PathValue("id")]...))
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.URL
}

func TestGoSDKDownloadStaysInItsFolder(t *testing.T) {
	t.Parallel()
	client, top := got(rouse.New(rouse.Config{URL: startEscapingGuests(t), APIKey: "k"})), t.TempDir()
	outside := filepath.Join(top, "outside")
	rig.Run(t, "sh", "-c", `mkdir "$0" && printf kept >"$0/kept"`, outside)
	for name := range escapes(outside) {
		err := client.Sandbox(name).DownloadFolder(t.Context(), outside, filepath.Join(top, name), rouse.FolderOptions{})
		equal(t, name+" is refused", err != nil, true)
		equal(t, "the files outside", len(got(os.ReadDir(outside))), 1)
		equal(t, "the file outside", string(got(os.ReadFile(outside+"/kept"))), "kept")
	}
}

func TestGoSDKFoldersDomainsAndQuotas(t *testing.T) {
	t.Parallel()
	r, ctx := startSDKRig(t), t.Context()
	r.run("folders", func(t *testing.T, s *rouse.Sandbox) {
		local, back := t.TempDir(), t.TempDir()+"/new"
		list := func(dir string) string {
			return strings.TrimSpace(rig.Run(t, "sh", "-c", `cd "$0"; find . -mindepth 1 -printf '%P:%y%l\n' | LC_ALL=C sort | xargs`, dir))
		}
		rig.Run(t, "sh", "-c", `cd "$0"; mkdir -p empty src/node_modules; printf run >src/run; chmod 750 src/run; touch a.log src/node_modules/x; ln -s src/run link; mkfifo fifo`, local)
		var special string
		options := rouse.FolderOptions{Exclude: []string{"node_modules/", "*.log"}, OnSpecial: func(path string) { special = filepath.Base(path) }}
		equal(t, "what was sent", got(s.UploadFolder(ctx, local, "/app", options)), rouse.Unpacked{Files: 2, Bytes: 3})
		equal(t, "the special file", special, "fifo")

		got(s.Exec(ctx, rouse.Exec{Cmd: "cd /app; echo -n both >b.log; ln b.log twin; ln src/run too"}))
		rig.Must(t, s.DownloadFolder(ctx, "/app", back, options))
		equal(t, "the copy", list(back), "empty:d link:lsrc/run src/run:f src:d too:f twin:f")
		equal(t, "a hard link to what was left out", string(got(os.ReadFile(back+"/twin"))), "both")
		equal(t, "the mode", got(os.Stat(back+"/too")).Mode(), 0o750)

		wantKind(t, s.DownloadFolder(ctx, "/nothing", back, options), rouse.ErrNotFound)
		wantKind(t, s.DownloadFolder(ctx, "/app/twin", back, options), rouse.ErrInvalid)
		_, err := s.UploadFolder(ctx, local+"/nothing", "/app", options)
		wantKind(t, err, fs.ErrNotExist)
	})
	r.run("domains", func(t *testing.T, s *rouse.Sandbox) {
		rig.Must(t, s.SetDomain(ctx, "shop.test", 8000))
		equal(t, "the domain", got(s.Domains(ctx))[0], rouse.Domain{Domain: "shop.test", Port: 8000})
		rig.Must(t, s.RemoveDomain(ctx, "shop.test"))
		equal(t, "the domains left", len(got(s.Domains(ctx))), 0)
	})
	r.run("quotas", func(t *testing.T, _ *rouse.Sandbox) {
		got(r.SetQuotas(ctx, "other", rouse.Quotas{Sandboxes: new(3)}))
		equal(t, "another workspace's limit", *got(r.Quotas(ctx, "other")).Limits.Sandboxes, 3)
		equal(t, "the sandboxes of its own", *got(r.Quotas(ctx, "")).Used.Sandboxes, 1)
	})
}
