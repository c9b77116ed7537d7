package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/zstd"

	"github.com/rouse-proxy/rouse/internal/rig"
)

type tarEntry struct {
	tar.Header
	content string
}

func tarOf(t *testing.T, entries ...tarEntry) []byte {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for _, entry := range entries {
		entry.Size = int64(len(entry.content))
		rig.Must(t, archive.WriteHeader(&entry.Header))
		_, err := archive.Write([]byte(entry.content))
		rig.Must(t, err)
	}
	rig.Must(t, archive.Close())
	return data.Bytes()
}

func busyboxProgram(t *testing.T) string {
	path, err := exec.LookPath("busybox")
	rig.Must(t, err)
	content, err := os.ReadFile(path)
	rig.Must(t, err)
	return string(content)
}

func TestImageRunsAsItsConfigurationSays(t *testing.T) {
	t.Parallel()
	busybox := busyboxProgram(t)
	const mayBindLowPorts = "\x01\x00\x00\x02" + "\x00\x04\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	const script = `trap 'sleep 6; echo saved >>/data/log; exit' INT; echo "$(id -u) $1" >>/data/log
		httpd -p 3000 -h /data; sleep 1; echo ready >/data/index.html; while :; do sleep 0.1; done`
	var gzipped bytes.Buffer
	zipper := gzip.NewWriter(&gzipped)
	_, _ = zipper.Write(tarOf(t,
		tarEntry{tar.Header{Name: "bin/busybox", Mode: 0o755}, busybox},
		tarEntry{Header: tar.Header{Name: "bin/sh", Typeflag: tar.TypeSymlink, Linkname: "busybox"}},
		tarEntry{tar.Header{Name: "etc/passwd", Mode: 0o644}, "web:x:33:33::/data:/bin/sh\n"},
		tarEntry{tar.Header{Name: "data/old", Mode: 0o644}, "x"},
		tarEntry{Header: tar.Header{Name: "dev/null", Typeflag: tar.TypeChar}}))
	rig.Must(t, zipper.Close())
	packer, err := zstd.NewWriter(nil)
	rig.Must(t, err)
	packed := packer.EncodeAll(tarOf(t,
		tarEntry{Header: tar.Header{Name: "data/", Typeflag: tar.TypeDir, Mode: 0o755, Uid: 33}},
		tarEntry{Header: tar.Header{Name: ".wh.data"}},
		tarEntry{tar.Header{Name: "able/cat", Mode: 0o755, PAXRecords: map[string]string{
			"SCHILY.xattr.security.capability": mayBindLowPorts, "SCHILY.xattr.trusted.overlay.opaque": "y",
		}}, busybox}), nil)

	registry := startRegistry(t)
	image := registry.publish("1", v1.Config{
		User: "web", StopSignal: "SIGINT", Entrypoint: []string{"/bin/sh", "-c", script, "sh"}, Cmd: []string{"the image's words"},
		ExposedPorts: map[string]struct{}{"3000/tcp": {}}, Healthcheck: &v1.HealthConfig{Test: []string{"CMD-SHELL", "test -e /data/index.html"}},
	}, registry.putBytes(types.OCILayer, gzipped.Bytes()), registry.putBytes(types.OCILayerZStd, packed))
	up := rig.StartUp(t, "--registry", registry.host)
	var template struct{ Dropped []string }
	pullWith(up.Client, "app", image, registryPassword).Want(201).Decode(&template)
	equal(t, "what was dropped", strings.Join(template.Dropped, "; "),
		`devices and pipes: "/dev/null"; extended attributes other than user.* and security.capability: "trusted.overlay.opaque of /able/cat"`)

	s := up.Create(`"template": "app", "entrypoint": true, "persistent": true, "memory_mb": 128`)
	var ports struct {
		Ports []struct {
			Port       int
			Visibility string
		}
	}
	s.API("GET", "", "").Want(200).Decode(&ports)
	equal(t, "the ports", fmt.Sprint(ports.Ports), "[{3000 private}]")
	s.API("PUT", "/ports/3000", `{"visibility": "public"}`).Want(200)
	s.Get("/").WantBody("ready\n")
	equal(t, "the files", s.Sh("echo $(ls /data)"), "index.html log")
	equal(t, "a file's capabilities", strings.Contains(s.Exec(`{"user": "web", "command": "/able/cat", "args": ["/proc/self/status"]}`).Stdout, "CapEff:\t0000000000000400"), true)
	s.Sh("rm /data/index.html")
	s.Act("stop")
	s.Get("/").WantBody("ready\n")
	s.Read("/data/log").WantBody("33 the image's words\nsaved\n33 the image's words\n")
	s.API("POST", "/stop", `{"discard_memory": true}`).Want(200)

	other := up.Create(`"template": "app", "entrypoint": true, "memory_mb": 128, "overrides": {"cmd": ["mine"], "user": "0", "stop_timeout_seconds": 1},
		"ports": [{"port": 3000, "visibility": "public"}]`)
	other.Get("/log").WantBody("0 mine\n")
	other.Act("restart")
	other.Get("/").WantBody("ready\n")
	equal(t, "it had time to save", strings.Contains(other.Sh("cat /data/log"), "saved"), false)
	up.API("POST", "/v1/sandboxes", `{"template": "app", "overrides": {"user": "0"}}`).WantProblem(422, "INVALID_REQUEST", "set entrypoint")
}

func TestImageWithNoShellTakesArgumentsWithSpaces(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	up.API("PUT", "/v1/templates/bare", string(tarOf(t,
		tarEntry{tar.Header{Name: "my tools/httpd", Mode: 0o755}, busyboxProgram(t)},
		tarEntry{tar.Header{Name: "it's $here/index.html", Mode: 0o644}, "hello"}))).Want(201)
	up.Create(`"template": "bare", "entrypoint": true, "memory_mb": 128, "ports": [{"port": 3000, "visibility": "public"}],
		"overrides": {"entrypoint": ["/my tools/httpd", "-f", "-p", "3000", "-h", "/it's $here"], "user": "65534"}`).Get("/").WantBody("hello")
}

func TestReadyPathHoldsTheFirstRequestAfterABoot(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t, "--hold", "2s")
	s := up.Create(`"persistent": true, "memory_mb": 128, "ports": [{"port": 3000, "visibility": "public", "ready_path": "/health"}],
		"services": [{"name": "web", "cmd": "echo page >/home/page; exec httpd -f -p 3000 -h /home"}]`)
	rig.Eventually(t, "the refusal names the check", func() bool {
		return strings.Contains(s.Get("/page").WantProblem(503, "PORT_NOT_LISTENING").Body, "ready_path answered 404")
	})
	s.Write("/home/health", "")
	rig.Eventually(t, "the page is served", func() bool { return s.Get("/page").Status == 200 })
	s.Sh("rm /home/health")
	for _, action := range []string{"pause", "hibernate"} {
		s.Act(action)
		s.Act("resume")
		s.Get("/page").WantBody("page\n")
	}
	s.Act("restart")
	s.Get("/page").Want(503)

	s.API("PUT", "/ports/3000", `{"visibility": "public"}`).Want(200)
	s.API("PUT", "/services/checked", `{"cmd": "sleep 999", "ready_cmd": "no-such-program"}`).Want(200)
	rig.Eventually(t, "a check that cannot run holds nothing", func() bool { return s.Get("/page").Status == 200 })
	equal(t, "the log says so", strings.Contains(s.API("GET", "/logs?service=checked", "").Body, "no longer wait"), true)
	for _, bad := range []string{`"health"`, `"/a b"`, `"/a\r\nX: y"`, `"/", "protocol": "h2c"`} {
		s.API("PUT", "/ports/3000", `{"ready_path": `+bad+`}`).WantProblem(422, "INVALID_REQUEST", "ready_path")
	}
}

func TestServerBehindAWrapperGetsItsStopTimeout(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).Create(`"memory_mb": 128`)
	s.Write("/db", `trap 'sleep 7; echo saved >/state; exit' USR1; echo started >/state; while :; do sleep 0.1; done`)
	s.API("PUT", "/services/db", `{"cmd": "sh /db; true", "stop_signal": "sigusr1", "stop_timeout_seconds": 40}`).Want(200)
	rig.Eventually(t, "it runs", func() bool { return s.Read("/state").Body == "started\n" })
	s.API("DELETE", "/services/db", "").Want(200)
	s.Read("/state").WantBody("saved\n")
}

func TestTemplatesThatDifferLittleShareTheirFiles(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	const bulk = 16 << 20
	up.API("PUT", "/v1/templates/first", string(tarOf(t,
		tarEntry{tar.Header{Name: "bin/busybox", Mode: 0o755}, busyboxProgram(t)},
		tarEntry{Header: tar.Header{Name: "bin/sh", Typeflag: tar.TypeSymlink, Linkname: "busybox"}},
		tarEntry{tar.Header{Name: "data/bulk", Mode: 0o644}, string(noise(bulk))},
		tarEntry{tar.Header{Name: "data/old", Mode: 0o644}, "old"}))).Want(201)
	builder := up.Create(`"template": "first", "memory_mb": 128`)
	sum := builder.Sh("rm /data/old; echo new >/data/new; md5sum </data/bulk")
	var second struct{ ID string }
	builder.API("POST", "/template", `{"name": "second"}`).Want(201).Decode(&second)
	kilobytes, err := strconv.Atoi(strings.Fields(rig.Run(t, "du", "-sk", filepath.Join(up.Dir, "host", "templates", second.ID)))[0])
	rig.Must(t, err)
	equal(t, fmt.Sprintf("%d KB is a small part of the whole", kilobytes), kilobytes<<10 < bulk/20, true)

	builder.API("DELETE", "", "").Want(204)
	up.API("DELETE", "/v1/templates/first", "").Want(204)
	s := up.Create(`"template": "second", "persistent": true, "memory_mb": 128`)
	s.Sh("mv /data /moved")
	for _, action := range []string{"hibernate", "stop"} {
		s.Act(action)
		equal(t, "the files", s.Sh("echo $(ls /moved) $(stat -c %h /moved/bulk); md5sum </moved/bulk"), "bulk new 1\n"+sum)
	}
}
