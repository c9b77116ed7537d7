package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestFiles(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.Create("")
	const odd = "/new/folder/a b&c;é\n.bin"
	content := string(noise(3 << 20))
	s.Write(odd, content)
	s.Read(odd).WantBody(content)
	s.API("PUT", "/fs?path=run.sh&mode=0755", "#!/bin/sh\necho one").WantBody(`{"path":"/run.sh","bytes":18}` + "\n")
	s.Sh("ln -s run.sh /link")
	s.Write("/link", "#!/bin/sh\necho two")
	equal(t, "a rewrite through a link keeps the mode", s.Sh("/run.sh"), "two")
	s.Write("/empty", "")
	s.Read("/empty").WantBody("")

	broken := io.MultiReader(strings.NewReader(content), iotest.ErrReader(errors.New("cut")))
	if reply := up.Do(up.Request("PUT", "http://"+up.Address+"/v1/sandboxes/"+s.ID+"/fs?path=/run.sh", broken, "X-API-Key", rig.Key)); reply.Err == nil {
		t.Fatalf("the cut upload got %v", reply)
	}
	rig.Eventually(t, "the partial file is gone", func() bool { return s.Sh("ls -a / | grep partial || true") == "" })
	equal(t, "the file after a cut upload", s.Sh("/run.sh"), "two")

	s.Read("/none").WantProblem(404, "FILE_NOT_FOUND", "/none")
	s.Read("/../../../etc/debian_version").WantProblem(404, "FILE_NOT_FOUND")
	s.Read("/etc").WantProblem(422, "INVALID_REQUEST", "not a regular file")
	s.Read("/dev/zero").WantProblem(422, "INVALID_REQUEST", "not a regular file")
	s.Read("").WantProblem(422, "INVALID_REQUEST", "path")
	s.API("PUT", "/fs?path=/etc", "x").WantProblem(422, "INVALID_REQUEST", "not a regular file")
	s.API("PUT", "/fs?path=/x&mode=rwx", "x").WantProblem(422, "INVALID_REQUEST", "mode")
}

type entry struct {
	Name, Mode, Link string
	IsDir            bool `json:"is_dir"`
	Size, MTime      int
}

func TestFolders(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).Create(`"persistent": true, "memory_mb": 128`)
	s.API("POST", "/fs/dir?path=/w/sub/deep", "").Want(200)
	s.API("POST", "/fs/dir", `{"path": "w/sub"}`).Want(200)
	s.API("PUT", "/fs?path=/w/a&mode=0600", "12345").Want(200)
	s.Sh("cd /w; ln -s sub link; touch \"$(printf 'z\\377')\" zé; touch -d @1000000000 a")
	var names []string
	for cursor := "start"; cursor != ""; {
		var page struct {
			Entries []entry
			Next    string `json:"next_cursor"`
		}
		s.API("GET", "/fs/dir?path=/w&limit=2&cursor="+url.QueryEscape(strings.TrimPrefix(cursor, "start")), "").Want(200).Decode(&page)
		for _, e := range page.Entries {
			names = append(names, fmt.Sprint(e.Name, e.IsDir))
		}
		cursor = page.Next
	}
	equal(t, "the pages", strings.Join(names, " "), "afalse linkfalse subtrue zéfalse z\ufffdfalse")

	s.Act("hibernate")
	var e entry
	s.API("POST", "/fs/move", `{"from": "/w/a", "to": "/new/b"}`).Want(200)
	s.API("GET", "/fs/stat?path=/new/b", "").Want(200).Decode(&e)
	equal(t, "the moved file", e, entry{Name: "b", Mode: "0600", Size: 5, MTime: 1000000000})
	s.API("GET", "/fs/stat?path=/w/link", "").Want(200).Decode(&e)
	equal(t, "the link", e.IsDir && e.Link == "sub", true)

	s.Write("/w/c", "other")
	s.API("POST", "/fs/move", `{"from": "/w/c", "to": "/new/b"}`).WantProblem(409, "FILE_EXISTS", "overwrite")
	s.Read("/new/b").WantBody("12345")
	s.API("POST", "/fs/move", `{"from": "/w/c", "to": "/new/b", "overwrite": true}`).Want(200)
	s.Read("/new/b").WantBody("other")
	s.API("POST", "/fs/move", `{"from": "/w/c", "to": "/x"}`).WantProblem(404, "FILE_NOT_FOUND", "/w/c")
	s.API("POST", "/fs/move", `{"from": "/w", "to": "/w/sub/w"}`).WantProblem(422, "INVALID_REQUEST")
	s.API("POST", "/fs/move", `{"from": "/w"}`).WantProblem(422, "INVALID_REQUEST", "to")
	s.API("POST", "/fs/dir?path=/new/b", "").WantProblem(409, "FILE_EXISTS")
	s.API("POST", "/fs/dir", "").WantProblem(422, "INVALID_REQUEST", "path")
	s.API("GET", "/fs/dir?path=/new/b", "").WantProblem(422, "INVALID_REQUEST", "not a directory")
	s.API("GET", "/fs/dir?path=/none", "").WantProblem(404, "FILE_NOT_FOUND")
	s.API("GET", "/fs/stat?path=/none", "").WantProblem(404, "FILE_NOT_FOUND")
	s.API("GET", "/fs/stat?path=/a&path=/b", "").WantProblem(422, "INVALID_REQUEST", "twice")

	s.API("DELETE", "/fs?path=/w/link&recursive=true", "").Want(204)
	s.API("GET", "/fs/stat?path=/w/sub/deep", "").Want(200)
	s.API("DELETE", "/fs?path=/w", "").WantProblem(409, "FILE_EXISTS", "recursive")
	s.API("DELETE", "/fs?path=/w/..&recursive=true", "").WantProblem(422, "INVALID_REQUEST", "root")
	s.API("DELETE", "/fs?path=/w&recursive=true", "").Want(204)
	s.API("DELETE", "/fs?path=/w", "").WantProblem(404, "FILE_NOT_FOUND")
}

// changesUntil returns the changes before the one that matches last.
func changesUntil(events *rig.Events, last string) string {
	var seen []string
	for {
		var change struct{ Type, Path string }
		if events.Want("change", &change); change.Type+" "+change.Path == last {
			return strings.Join(seen, ", ")
		}
		seen = append(seen, change.Type+" "+change.Path)
	}
}

func TestWatch(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).Create(`"persistent": true, "memory_mb": 128`)
	s.Sh("mkdir -p /w/old")
	deep, flat := s.Events("GET", "/fs/watch?path=/w&recursive=true", ""), s.Events("GET", "/fs/watch?path=/w", "")
	deep.Want("ready", nil)
	flat.Want("ready", nil)
	s.Write("/w/old/a", "x")
	equal(t, "before an upload", changesUntil(deep, "create /w/old/a"), "")
	s.Sh("mkdir -p /w/x/y && touch /w/x/y/f")
	changesUntil(deep, "create /w/x/y/f")
	s.Sh("mv /w/x /w/z")
	changesUntil(deep, "create /w/z/y/f")

	s.Clocks(`"idle_timeout_seconds": 1`)
	s.Await("hibernated")
	s.Clocks(`"idle_timeout_seconds": 0`)
	s.Sh("echo more >> /w/z/y/f")
	changesUntil(deep, "write /w/z/y/f")
	s.API("DELETE", "/fs?path=/w/old/a", "").Want(204)
	changesUntil(deep, "remove /w/old/a")
	s.Write("/w/end", "")
	equal(t, "without recursion", changesUntil(flat, "create /w/end"), "create /w/x, remove /w/x, create /w/z")
	s.Sh("rm -r /w")
	changesUntil(flat, "remove /w")
	flat.Want("", nil)

	s.API("GET", "/fs/watch?path=/w", "").WantProblem(404, "FILE_NOT_FOUND")
	s.API("GET", "/fs/watch?path=/bin/sh", "").WantProblem(422, "INVALID_REQUEST", "not a directory")
	cut := s.Events("GET", "/fs/watch?path=/tmp", "")
	cut.Want("ready", nil)
	s.Act("stop")
	cut.Want("error", nil)
}

func TestWarmGuestCallsNeedNoRedis(t *testing.T) {
	t.Parallel()
	address := rig.Address()
	redis := rig.StartRedis(t, address, t.TempDir())
	up := rig.StartUp(t, "--redis", "redis://"+address)
	tenant, _ := up.NewWorkspace("tenant")
	old := tenant.Create(`"name": "box"`)
	s := &rig.Sandbox{Client: tenant, ID: "Box"}
	s.Write("/which", "old")
	old.API("DELETE", "", "").Want(204)
	tenant.Create(`"name": "box"`)
	s.Read("/which").WantProblem(404, "FILE_NOT_FOUND")

	redis.Signal(9)
	s.Write("/file", "data")
	s.Read("/file").WantBody("data")
	s.API("GET", "/fs/dir", "").Want(200)
	equal(t, "an exec", s.Sh("echo ok"), "ok")
}

func TestLargeReadGivesTheWholeFile(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).Create(`"memory_mb": 128`)
	s.Sh("head -c 9000001 /dev/urandom >/large")
	equal(t, "the bytes of one read", s.Sh("dd if=/large bs=16M count=1 | md5sum"), s.Sh("md5sum </large"))
}
