package e2e

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// rootfsWith returns a tar file of BusyBox, and of files given as names and contents that belong to user 1000.
func rootfsWith(t *testing.T, files ...string) []byte {
	path, err := exec.LookPath("busybox")
	rig.Must(t, err)
	busybox, err := os.ReadFile(path)
	rig.Must(t, err)
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	files = append(files, "bin/busybox", string(busybox))
	for i := 0; i < len(files); i += 2 {
		rig.Must(t, archive.WriteHeader(&tar.Header{Name: files[i], Mode: 0o755, Uid: 1000, Size: int64(len(files[i+1]))}))
		_, err = io.WriteString(archive, files[i+1])
		rig.Must(t, err)
	}
	for _, applet := range []string{"sh", "cat", "ls", "stat", "httpd"} {
		rig.Must(t, archive.WriteHeader(&tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeLink, Linkname: "bin/busybox"}))
	}
	rig.Must(t, archive.Close())
	return data.Bytes()
}

func siteImage(t *testing.T) v1.Image {
	image, err := mutate.AppendLayers(empty.Image,
		static.NewLayer(rootfsWith(t, "site/index.html", "old", "site/draft", "x"), types.OCIUncompressedLayer),
		static.NewLayer(rootfsWith(t, "site/index.html", "new", "site/.wh.draft", ""), types.OCIUncompressedLayer))
	rig.Must(t, err)
	image, err = mutate.Config(image, v1.Config{
		Env: []string{"A=image", "B=image"}, WorkingDir: "/site", Entrypoint: []string{"sh", "-c"}, Cmd: []string{"echo 'it is' $A > said; exec httpd -f -p 3000"},
	})
	rig.Must(t, err)
	return image
}

func templateCommand(t *testing.T, c *rig.Client, args ...string) *rig.Process {
	return rig.Start(t, []string{"ROUSE_URL=http://" + c.Address, "ROUSE_API_KEY=" + c.Key}, rig.Path("bin/rouse"), append([]string{"template"}, args...)...)
}

func TestTemplateFromEachKindOfImage(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	host := strings.TrimPrefix(server.URL, "http://")
	image, saved, folder := siteImage(t), filepath.Join(t.TempDir(), "saved.tar"), t.TempDir()
	ref, err := name.ParseReference(host + "/site:1")
	rig.Must(t, err)
	rig.Must(t, remote.Write(ref, image))
	rig.Must(t, tarball.WriteToFile(saved, ref, image))
	path, err := layout.Write(folder, empty.Index)
	rig.Must(t, err)
	rig.Must(t, path.AppendImage(image))

	up := rig.StartUp(t, "--registry", host)
	ids := map[string]bool{}
	for kind, source := range map[string]string{"pulled": ref.String(), "saved": saved, "layout": folder} {
		templateCommand(t, up.Client, "add", kind, source).AwaitOutput("Added " + kind)
		var template struct{ ID string }
		up.API("GET", "/v1/templates/"+kind, "").Want(200).Decode(&template)
		ids[template.ID] = true

		s := up.Create(`"template": "` + kind + `", "entrypoint": true, "persistent": true, "env": {"B": "user"}, "ports": [{"port": 3000, "visibility": "public"}]`)
		s.Get("/").WantBody("new")
		s.Act("stop")
		s.Get("/said").WantBody("it is image\n")
		equal(t, "inside", s.Sh("echo $A $B $PWD $(ls) $(stat -c %u index.html) $(cat /etc/resolv.conf)"), "image user /site index.html said 1000 nameserver 192.0.0.1")
	}
	equal(t, "IDs for the one image", len(ids), 1)

	up.API("POST", "/v1/templates", `{"name": "again", "image": "`+ref.String()+`"}`).Want(201)
	up.API("POST", "/v1/templates", `{"name": "x", "image": "`+host+`/missing"}`).WantProblem(422, "INVALID_REQUEST", "could not be fetched")
	wantFailure(t, templateCommand(t, up.Client, "add", "x", rig.Address()+"/site"), "--registry")
	wantFailure(t, templateCommand(t, up.Client, "add", "x", "./missing.tar"), "no such file")
	up.API("POST", "/v1/sandboxes", `{"template": "nope"}`).WantProblem(422, "TEMPLATE_NOT_FOUND", "again, base, layout, pulled, saved", "rouse template add")
	up.API("POST", "/v1/sandboxes", `{"entrypoint": true}`).WantProblem(422, "INVALID_REQUEST", "has none")
}

func TestTemplateNamesOwnersAndRemoval(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	var key struct{ Key string }
	up.API("POST", "/v1/keys", `{"workspace": "other"}`).Want(201).Decode(&key)
	other := up.As(key.Key)
	put := func(c *rig.Client, path, version string) rig.Reply {
		return c.API("PUT", "/v1/templates/"+path, string(rootfsWith(t, "version", version)))
	}
	var first struct{ ID string }
	put(up.Client, "App", "one").Want(201).Decode(&first)
	old := up.Create(`"template": "` + first.ID + `", "persistent": true`)
	old.Act("stop")
	put(up.Client, "app", "two").Want(201)
	up.Stop()
	up.Start()
	current := up.Create(`"template": "app"`)
	old.Read("/version").WantBody("one")
	current.Read("/version").WantBody("two")

	other.API("GET", "/v1/templates/app", "").WantProblem(404, "NOT_FOUND")
	other.API("POST", "/v1/sandboxes", `{"template": "app"}`).WantProblem(422, "TEMPLATE_NOT_FOUND", "there is: base.")
	other.API("PUT", "/v1/templates/common?shared=true", "").WantProblem(403, "FORBIDDEN")
	put(up.Client, "common?shared=true", "shared").Want(201)
	other.Create(`"template": "common"`).Read("/version").WantBody("shared")
	other.API("DELETE", "/v1/templates/common", "").WantProblem(403, "FORBIDDEN")

	up.API("DELETE", "/v1/templates/base", "").WantProblem(422, "INVALID_REQUEST", "built in")
	up.API("DELETE", "/v1/templates/app", "").WantProblem(409, "TEMPLATE_IN_USE", current.ID)
	current.API("DELETE", "", "").Want(204)
	old.API("DELETE", "", "").Want(204)
	equal(t, "the exit code of remove", templateCommand(t, up.Client, "remove", "app").Wait(), 0)
	templateCommand(t, up.Client, "list").AwaitOutput("common  (shared)")

	whole := rootfsWith(t)
	for body, mention := range map[string]string{"": "empty", "not an archive": "tar file", string(whole[:len(whole)/2]): "EOF", string(rootfsWith(t, "../escape", "x")): "leads out"} {
		up.API("PUT", "/v1/templates/bad", body).WantProblem(422, "INVALID_REQUEST", mention)
	}
	folders, _ := filepath.Glob(filepath.Join(up.Dir, "host", "templates", "*", "rootfs"))
	equal(t, "templates on disk", len(folders), 2)
}

func TestDoctorSaysHowToFixWhatIsWrong(t *testing.T) {
	t.Parallel()
	doctor := func(env []string, flags ...string) *rig.Process {
		return rig.Start(t, env, rig.Path("bin/rouse"), append([]string{"doctor", "--dir", filepath.Join(t.TempDir(), "new")}, flags...)...)
	}
	equal(t, "the exit code on a machine that works", doctor(nil).Wait(), 0)
	wantFailure(t, doctor([]string{"PATH=/nowhere"}, "--runtime", "firecracker"), "rouse kernel", "busybox-static", "e2fsprogs", "iptables package", "redis-server", "ok    cgroups")
}

func TestSandboxBecomesATemplate(t *testing.T) {
	c := startCLI(t)
	s := c.Create(`"name": "builder", "memory_mb": 128, "env": {"SECRET": "x"},
		"services": [{"name": "db", "cmd": "trap 'echo saved >/state; exit' TERM; echo torn >/state; while :; do sleep 0.1; done"}]`)
	addUser(s)
	s.Sh("cd /home/ada; echo page >index.html; cp /bin/busybox tool; ln tool same; chown ada tool; chmod 4750 tool; ln -s index.html link; rm /bin/vi; mkfifo pipe")
	s.Read("/state").WantBody("torn\n")
	c.prints("Added site", "sandbox save-template builder site --user ada -- httpd -f -p 3000 -h /home/ada")
	equal(t, "the sandbox's epoch", s.WantState("running").Epoch, 1)
	s.Read("/state").WantBody("torn\n")
	equal(t, "what is left", listed(c.Client, "/v1/sandboxes")+listed(c.Client, "/v1/snapshots"), s.ID)

	made := c.Create(`"template": "site", "entrypoint": true, "memory_mb": 128, "ports": [{"port": 3000, "visibility": "public"}]`)
	made.Get("/link").WantBody("page\n")
	equal(t, "the files", made.Sh("cd /home/ada; echo $SECRET $(cat /state) $(stat -c '%U %a %h' same) $(ls /bin/vi 2>/dev/null) $(stat -c %U /proc/$(pidof httpd))"), "saved ada 4750 2 ada")

	// A stopped sandbox stays stopped, and the configuration is passed on.
	made.Write("/home/ada/index.html", "second")
	made.Act("stop")
	made.API("POST", "/template", `{"name": "second"}`).Want(201)
	made.WantState("stopped")
	c.Create(`"template": "second", "entrypoint": true, "memory_mb": 128, "ports": [{"port": 3000, "visibility": "public"}]`).Get("/").WantBody("second")
	made.API("POST", "/template", `{"name": "base"}`).WantProblem(422, "INVALID_REQUEST", "built in")
	equal(t, "the snapshots", listed(c.Client, "/v1/snapshots"), "")
}
