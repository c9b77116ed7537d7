package e2e

import (
	"archive/tar"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestKillInAPauseLosesNoMemoryAndDelaysNoOtherSandbox(t *testing.T) {
	skipOnFirecracker(t)
	t.Parallel()
	up := rig.StartUp(t, "--runtime-timeout", "1h")
	frozen, hung, bystander := up.CreateApp(), up.CreateApp(), up.CreateApp()
	frozen.Get("/count").WantBody("1")
	frozen.Act("pause")
	up.Signal(syscall.SIGKILL)
	// This is what a daemon leaves that dies between the pause and its marker, or between the marker's removal and the resume.
	rig.Must(t, os.Remove(filepath.Join(rig.RunDir(t, filepath.Join(up.Dir, "host")), frozen.ID, "paused")))
	signalAll := func(signal syscall.Signal) {
		for _, pid := range rig.Pids(hung.ID) {
			_ = syscall.Kill(pid, signal)
		}
	}
	signalAll(syscall.SIGSTOP)
	defer signalAll(syscall.SIGCONT)
	up.Start()
	bystander.Get("/hello").WantBody("hello")
	frozen.Await("paused")
	frozen.Get("/count").WantBody("2").WantWake("paused")
	signalAll(syscall.SIGCONT)
	hung.Get("/hello").WantBody("hello")
}

func TestFullDiskStillAllowsReadingAndDeleting(t *testing.T) {
	t.Parallel()
	v := newVolume(t, "512M")
	up := rig.StartUpIn(t, filepath.Join(v.dir, "data"))
	large, other := up.Create(`"memory_mb": 128, "persistent": true`), up.Create(`"memory_mb": 128, "persistent": true`)
	large.Sh("dd if=/dev/zero of=/file bs=1M count=200")
	large.Act("stop")
	other.Write("/kept", "data")
	v.fill()
	up.API("POST", "/v1/sandboxes", `{"name": "next"}`).WantProblem(503, "HOST_FULL", "disk")
	rig.Run(t, "sh", "-c", `cat /dev/zero >"$0/rest" || true`, v.dir)
	// Redis has more to write than fits in the last block of its log.
	for range 40 {
		up.API("PUT", "/v1/quotas/"+strings.Repeat("w", 60), `{"sandboxes": 1}`).Want(200)
		up.API("GET", "/v1/sandboxes", "").Want(200)
	}
	other.Read("/kept").WantBody("data")
	large.API("DELETE", "", "").Want(204)
	rig.Eventually(t, "a create works again", func() bool {
		return up.API("POST", "/v1/sandboxes", `{"name": "next", "memory_mb": 128}`).Status == 201
	})
}

func TestPrivateRedisNeedsNoLocale(t *testing.T) {
	t.Parallel()
	// Debian's Redis 7.0 would start anyway, so this one exits as later ones do.
	program, err := exec.LookPath("redis-server")
	rig.Must(t, err)
	dir := t.TempDir()
	rig.Must(t, os.WriteFile(dir+"/script", []byte("#!/bin/sh\n[ \"${LC_ALL:-$LANG}\" = C ] && exec "+program+` "$@"`), 0o600))
	rig.Run(t, "install", dir+"/script", dir+"/redis-server")
	env := []string{"LANG=xx_XX.UTF-8", "PATH=" + dir + ":" + os.Getenv("PATH")}
	rig.Start(t, env, rig.Path("bin/rouse"), "up", "--dir", dir+"/data", "--listen", rig.Address()).AwaitOutput("Rouse is running")
}

func TestRedisUserWithNoChannelsIsRefusedAtStart(t *testing.T) {
	t.Parallel()
	address := rig.Address()
	rig.StartRedis(t, address, t.TempDir())
	rig.Run(t, "redis-cli", "-p", portOf(address), "acl", "setuser", "edge", "on", ">secret", "~*", "+@all", "resetchannels")
	url := "redis://edge:secret@" + address
	wantFailure(t, rig.Start(t, nil, rig.Path("bin/rouse"), "up", "--dir", t.TempDir(), "--listen", rig.Address(), "--redis", url), "PUBLISH", "&{rouse}:*")
	env := append([]string{"ROUSE_PORT=" + portOf(rig.Address()), "ROUSE_REDIS=" + url}, secrets...)
	wantFailure(t, rig.Start(t, env, rig.Path("bin/rouse"), "run", "--config", rig.Path("configs/Caddyfile")), "PUBLISH", "&{rouse}:*")
}

func TestLargeOutputsAtOnceArriveWhole(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.Create(`"memory_mb": 1024`)
	for _, reply := range together(8, func() rig.Reply {
		return s.API("POST", "/exec", rig.JSON("cmd", "head -c 1000000 /dev/zero; echo é >&2"))
	}) {
		var result rig.Result
		reply.Want(200).Decode(&result)
		equal(t, "the output", result, rig.Result{Stdout: string(make([]byte, 1000000)), Stderr: "é\n"})
	}
}

func TestTemplateWithoutFoldersToMountOnBoots(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	var archive bytes.Buffer
	links := tar.NewWriter(&archive)
	for _, name := range []string{"dev", "proc", "sys", "tmp"} {
		rig.Must(t, links.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: "/nowhere/" + name}))
	}
	rig.Must(t, links.Flush())
	up.API("PUT", "/v1/templates/dangling", archive.String()+string(rootfsWith(t))).Want(201)
	s := up.Create(`"template": "dangling", "memory_mb": 128, "persistent": true`)
	for _, action := range []string{"resume", "hibernate", "stop"} {
		equal(t, "last_error", s.Act(action).LastError, "")
		equal(t, "what it has", s.Sh("ls /dev/null; ls -d /proc/1"), "/dev/null\n/proc/1")
	}
}
