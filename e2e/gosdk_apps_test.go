package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// sdkRig is a Go client that reaches a Rouse through a faultProxy.
type sdkRig struct {
	*rouse.Client
	t     *testing.T
	proxy *faultProxy
}

func startSDKRig(t *testing.T) sdkRig {
	proxy := startFaultProxy(t, rig.StartUp(t))
	return sdkRig{got(rouse.New(rouse.Config{URL: proxy.api.URL, APIKey: rig.Key})), t, proxy}
}

// run gives a subtest a sandbox of its own.
func (r sdkRig) run(name string, test func(*testing.T, *rouse.Sandbox)) {
	runCalls(r.t, name, func(t *testing.T) {
		s, _, err := r.Create(t.Context(), rouse.SandboxRequest{Persistent: new(true), MemoryMB: new(128)})
		rig.Must(t, err)
		defer func() { _ = s.Delete(t.Context()) }()
		test(t, s)
	})
}

// connectTo runs program for each connection to port 7000, and connects to it.
func connectTo(t *testing.T, s *rouse.Sandbox, program string) *rouse.Connection {
	got(s.Start(t.Context(), rouse.ProcessRequest{Cmd: "exec nc -ll -p 7000 -e " + program}))
	conn := got(s.Connect(t.Context(), 7000))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func wantEchoOver(t *testing.T, conn *rouse.Connection, text string) {
	t.Helper()
	got(io.WriteString(conn, text))
	equal(t, "the echo", string(got(io.ReadAll(io.LimitReader(conn, int64(len(text)))))), text)
}

func wantCut(t *testing.T, conn *rouse.Connection) {
	t.Helper()
	for range 2 {
		_, err := conn.Read(make([]byte, 1))
		wantKind(t, err, rouse.ErrDisconnected)
		equal(t, "the cut passes for io.EOF", errors.Is(err, io.EOF), false)
	}
}

func wantRefusal(t *testing.T, err error, code string) {
	t.Helper()
	if refusal, ok := errors.AsType[*rouse.Error](err); !ok || refusal.Code != code {
		t.Fatalf("got the error %v, want the code %s", err, code)
	}
}

// sdkArchive alternates names and contents.
func sdkArchive(pairs ...string) *bytes.Reader {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for ; len(pairs) > 0; pairs = pairs[2:] {
		got(0, w.WriteHeader(&tar.Header{Name: pairs[0], Mode: 0o644, Size: int64(len(pairs[1]))}))
		got(io.WriteString(w, pairs[1]))
	}
	got(0, w.Close())
	return bytes.NewReader(archive.Bytes())
}

func TestGoSDKConnections(t *testing.T) {
	t.Parallel()
	r, ctx := startSDKRig(t), t.Context()
	r.run("it ends one way at a time", func(t *testing.T, s *rouse.Sandbox) {
		before := r.proxy.do("busy", "/connect")
		conn, data := connectTo(t, s, "sha256sum"), noise(1<<20)
		equal(t, "the tries", r.proxy.do("count", "/connect")-before, 2)
		got(conn.Write(data))
		rig.Must(t, errors.Join(conn.CloseWrite(), conn.CloseWrite()))
		_, err := conn.Write(data)
		wantKind(t, err, io.ErrClosedPipe)
		equal(t, "the answer", string(got(io.ReadAll(conn))), fmt.Sprintf("%x  -\n", sha256.Sum256(data)))
	})
	r.run("the app may end first", func(t *testing.T, s *rouse.Sandbox) {
		equal(t, "the greeting", string(got(io.ReadAll(connectTo(t, s, "echo hello")))), "hello\n")
	})
	r.run("it sends while it receives", func(t *testing.T, s *rouse.Sandbox) {
		conn, data, sent := connectTo(t, s, "cat"), noise(64<<20), make(chan error, 1)
		go func() {
			_, err := conn.Write(data)
			sent <- errors.Join(err, conn.CloseWrite())
		}()
		equal(t, "the echo is whole", bytes.Equal(got(io.ReadAll(conn)), data), true)
		rig.Must(t, <-sent)
	})
	r.run("it outlives a sleep, and a cut is an error", func(t *testing.T, s *rouse.Sandbox) {
		conn := connectTo(t, s, "cat")
		wantEchoOver(t, conn, "before")
		equal(t, "the state", got(s.Hibernate(ctx)).State, "hibernated")
		wantEchoOver(t, conn, "after")
		r.proxy.do("cut", "")
		wantCut(t, conn)
	})
	r.run("a deletion is a cut", func(t *testing.T, s *rouse.Sandbox) {
		conn := connectTo(t, s, "cat")
		wantEchoOver(t, conn, "before")
		got(s.Hibernate(ctx)) // So the app cannot end its stream as it exits.
		rig.Must(t, s.Delete(ctx))
		wantCut(t, conn)
	})
	r.run("a refusal says why", func(t *testing.T, s *rouse.Sandbox) {
		_, err := r.Sandbox("nobody").Connect(ctx, 7000)
		wantKind(t, err, rouse.ErrNotFound)
		before := r.proxy.do("count", "/connect")
		_, err = s.Connect(ctx, 7000)
		wantRefusal(t, err, "PORT_NOT_LISTENING")
		equal(t, "the tries", r.proxy.do("count", "/connect")-before, 1)
	})
}

func TestGoSDKDeploys(t *testing.T) {
	t.Parallel()
	r, ctx := startSDKRig(t), t.Context()
	r.run("archives", func(t *testing.T, s *rouse.Sandbox) {
		r.proxy.do("busy", "/fs/archive")
		equal(t, "what was unpacked", got(s.Unpack(ctx, "/in", sdkArchive("a", "one", "deep/b", "two"))), rouse.Unpacked{Files: 2, Bytes: 6})
		archive := got(s.Pack(ctx, "/in"))
		defer archive.Close()
		got(s.Unpack(ctx, "/copy", archive))
		equal(t, "the copy", got(s.Exec(ctx, rouse.Exec{Cmd: "cat /copy/a /copy/deep/b"})).Stdout, "onetwo")
		_, err := s.Pack(ctx, "/nothing")
		wantKind(t, err, rouse.ErrNotFound)
	})
	r.run("deploys and rollbacks", func(t *testing.T, s *rouse.Sandbox) {
		web := rouse.Service{Name: "web", Cmd: "exec httpd -f -p 8000 -h /app", Cwd: "/app"}
		want := func(releases []rouse.Release, numbers, page string) {
			t.Helper()
			var seen []int
			for _, release := range releases {
				seen = append(seen, release.Number)
			}
			equal(t, "the releases", fmt.Sprint(seen), numbers)
			conn := got(s.Connect(ctx, 8000))
			defer conn.Close()
			got(io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n"))
			_, body, _ := strings.Cut(string(got(io.ReadAll(conn))), "\r\n\r\n")
			equal(t, "the page", body, page)
		}
		upload := got(s.UploadRelease(ctx, "/app", sdkArchive("index.html", "one")))
		want(got(s.Deploy(ctx, rouse.Deploy{Upload: upload.ID, Service: web, Port: new(8000)})), "[1]", "one")

		upload = got(s.UploadRelease(ctx, "/app", sdkArchive("source", "two")))
		equal(t, "the build's exit code", got(s.Exec(ctx, rouse.Exec{Cmd: "cp source index.html", Service: "web", Upload: upload.ID})).ExitCode, 0)
		want(got(s.Releases(ctx)), "[1]", "one")
		before := r.proxy.do("drop", "/deploy")
		want(got(s.Deploy(ctx, rouse.Deploy{Upload: upload.ID, Service: web, Port: new(8000)})), "[2 1]", "two")
		equal(t, "the tries", r.proxy.do("count", "/deploy")-before, 2)

		_, err := s.Deploy(ctx, rouse.Deploy{Service: rouse.Service{Name: "web", Cmd: "exit 1"}, Port: new(8000), WaitSeconds: new(1)})
		wantRefusal(t, err, "RELEASE_NOT_READY")
		want(got(s.Releases(ctx)), "[2 1]", "two")

		// Neither call may happen twice, so a lost answer is an error.
		r.proxy.do("drop", "/deploy")
		_, err = s.Deploy(ctx, rouse.Deploy{Service: web, Port: new(8000)})
		wantKind(t, err, rouse.ErrDisconnected)
		r.proxy.do("drop", "/rollback")
		_, err = s.Rollback(ctx, rouse.Rollback{})
		wantKind(t, err, rouse.ErrDisconnected)
		want(got(s.Releases(ctx)), "[2 1]", "two")
		want(got(s.Rollback(ctx, rouse.Rollback{})), "[1]", "one")
	})
	r.run("an upgrade keeps only the volumes of the old template", func(t *testing.T, s *rouse.Sandbox) {
		got(s.Exec(ctx, rouse.Exec{Cmd: "echo template >/from"}))
		got(s.SaveTemplate(ctx, rouse.SaveRequest{Name: "next"}))
		got(s.Exec(ctx, rouse.Exec{Cmd: "mkdir /data; echo sandbox | tee /from /data/from"}))
		r.proxy.do("drop", "/upgrade")
		info := got(s.Upgrade(ctx, rouse.Upgrade{Template: "next", MemoryMB: new(192), Volumes: []string{"/data"}}))
		equal(t, "the sandbox", fmt.Sprint(info.Template, " ", info.MemoryMB), "next 192")
		equal(t, "the files", got(s.Exec(ctx, rouse.Exec{Cmd: "cat /from /data/from"})).Stdout, "template\nsandbox\n")
	})
}
