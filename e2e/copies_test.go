package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestForksKeepProcessesAndTheParentKeepsItsStreams(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	parent := up.CreateApp(`"memory_mb": 128, "name": "parent", "env": {"A": "inherited"}, "metadata": {"role": "parent"}`)
	parent.Get("/count").WantBody("1")
	parent.Sh("echo parent > /file")
	ws := openSocket(t, parent, "")
	ws.echo("before")
	pid := startProcess(parent, `{"command": "sh", "pty": {"cols": 80, "rows": 24}, "stdin": "V=kept; echo set$?\n"}`)
	shell := attach(t, parent, pid, 0)
	shell.await("set0")
	exec := parent.Events("POST", "/exec/stream", rig.JSON("cmd", "echo before; until [ -e /go ]; do sleep 0.2; done; echo after"))
	exec.Want("stdout", nil)
	sse := up.OpenEvents(up.Request("GET", parent.URL(3000, "/stream?n=100000&ms=200"), nil))
	next := 0
	countsOn := func() {
		for range 5 {
			equal(t, "the app's next event", sse.Next().Data, fmt.Sprint(next))
			next++
		}
	}
	countsOn()
	epoch := parent.Record().Epoch

	forks := parent.Fork(2)
	secrets := map[string]bool{rig.Run(t, "grep", `"secret"`, up.Folder(parent)+"/manifest.json"): true}
	for i, fork := range forks {
		record := fork.WantState("running")
		equal(t, "the fork", fmt.Sprint(record.ParentID, record.Name, record.BootMode, record.Persistent), parent.ID+"snapshottrue")
		fork.Get("/count").WantBody("2")
		equal(t, "its files and environment", fork.Sh("cat /file; echo $A; echo fork > /file"), "parent\ninherited")
		own := attach(t, fork, pid, 0)
		own.input(fmt.Sprintf("echo ${V}-%d\n", i))
		own.await(fmt.Sprint("kept-", i))
		secrets[rig.Run(t, "grep", `"secret"`, up.Folder(fork)+"/manifest.json")] = true
		secrets[fork.Sh("head -c 16 /dev/urandom | md5sum")] = true
	}
	equal(t, "distinct secrets and random values", len(secrets), 5)

	ws.echo("after")
	shell.input("echo ${V}-parent\n")
	shell.await("kept-parent")
	parent.Sh("echo > /go")
	equal(t, "the exec goes on", exec.Want("stdout", nil).Data, `{"chunk":"after\n"}`)
	exec.Want("exit", nil)
	countsOn()
	sse.Close()
	parent.Get("/count").WantBody("2")
	parent.Read("/file").WantBody("parent\n")
	equal(t, "the parent's epoch", parent.Record().Epoch, epoch)
	equal(t, "the forks", listed(up.Client, "/v1/sandboxes?parent_id="+parent.ID), forks[0].ID+" "+forks[1].ID)
	equal(t, "metadata is not inherited", listed(up.Client, "/v1/sandboxes?metadata=role=parent"), parent.ID)

	forks[0].Act("hibernate")
	forks[0].Get("/count").WantBody("3")
}

func TestSnapshotOfEachStateOutlivesItsSandbox(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp(`"memory_mb": 128, "env": {"A": "old", "B": "old"}`)
	s.Get("/count").WantBody("1")
	s.Write("/file", "kept")
	ids := []string{s.Snapshot()}
	for _, sleep := range sleeps {
		s.Act(sleep.action)
		ids = append(ids, s.Snapshot())
		s.WantState(sleep.state)
	}
	s.Write("/file", "later")
	s.API("DELETE", "", "").Want(204)
	up.Stop()
	up.Start()

	equal(t, "the list", listed(up.Client, "/v1/snapshots?sandbox_id="+s.ID), strings.Join(ids, " "))
	for i, id := range ids {
		copied := up.Create(`"template": "ignored", "env": {"B": "new"}, "from_snapshot": "` + strings.ToUpper(id) + `"`)
		up.API("DELETE", "/v1/snapshots/"+id, "").Want(204)
		copied.Get("/count").WantBody([]string{"2", "2", "2", "1"}[i])
		equal(t, "inside", copied.Sh("echo $(cat /file) $A $B"), "kept old new")
		copied.API("DELETE", "", "").Want(204)
		up.API("GET", "/v1/snapshots/"+id, "").WantProblem(404, "SNAPSHOT_NOT_FOUND")
		up.API("POST", "/v1/sandboxes", rig.JSON("from_snapshot", id)).WantProblem(404, "SNAPSHOT_NOT_FOUND")
	}
	equal(t, "what is left", listed(up.Client, "/v1/snapshots")+rig.Run(t, "ls", filepath.Join(up.Dir, "host", "snapshots")), "")
}

func TestCopiesRefuseWhatTheyCannotDo(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t, "--memory-mb", "1024")
	up.API("PUT", "/v1/templates/own", string(rootfsWith(t, "file", "from the template"))).Want(201)
	s := up.Create(`"template": "own", "memory_mb": 256`)
	var snapshot struct{ ID, Name string }
	s.API("POST", "/snapshots", `{"name": "before <b>"}`).Want(201).Decode(&snapshot)
	up.API("GET", "/v1/snapshots/"+snapshot.ID, "").Want(200).Decode(&snapshot)
	equal(t, "its name", snapshot.Name, "before <b>")
	from := `"from_snapshot": "` + snapshot.ID + `"`

	s.API("POST", "/snapshots", rig.JSON("name", strings.Repeat("x", 257))).WantProblem(422, "INVALID_REQUEST", "name")
	up.API("POST", "/v1/sandboxes", `{"memory_mb": 512, `+from+`}`).WantProblem(422, "INVALID_REQUEST", "memory_mb")
	up.API("GET", "/v1/snapshots?sandbox_id=x", "").WantProblem(422, "INVALID_REQUEST", "sandbox_id")
	up.API("DELETE", "/v1/snapshots/..%2Fsandboxes", "").WantProblem(404, "SNAPSHOT_NOT_FOUND")
	s.API("POST", "/fork", `{"disk_gb": 15}`).WantProblem(422, "INVALID_REQUEST", "disk_gb")
	s.API("POST", "/fork-tree", `{"count": 65}`).WantProblem(422, "INVALID_REQUEST", "limit of 64")
	s.API("POST", "/fork-tree", `{}`).WantProblem(422, "INVALID_REQUEST", "count")
	s.API("POST", "/fork-tree", `{"count": 4}`).WantProblem(503, "HOST_FULL")
	s.API("POST", "/promote", "").WantProblem(409, "NOT_A_FORK")
	equal(t, "the sandboxes after all that", listed(up.Client, "/v1/sandboxes"), s.ID)

	var larger rig.Record
	s.API("POST", "/fork", `{"disk_gb": 20, "metadata": {"k": "v"}}`).Want(201).Decode(&larger)
	equal(t, "the larger fork", fmt.Sprint(larger.DiskGB, larger.BootMode, listed(up.Client, "/v1/sandboxes?metadata=k=v")), "20snapshot"+larger.ID)
	s.API("DELETE", "", "").Want(204)

	// A snapshot keeps its template, under any name, and boots from its disk if its memory is damaged.
	up.API("DELETE", "/v1/templates/own", "").WantProblem(409, "TEMPLATE_IN_USE", snapshot.ID)
	up.API("PUT", "/v1/templates/own", string(rootfsWith(t, "file", "replaced"))).Want(201)
	rig.Run(t, "sh", "-c", `cd "$0"; truncate -s 100 $(ls -S | head -1)`, filepath.Join(up.Dir, "host", "snapshots", snapshot.ID, "memory"))
	copied := up.Create(from)
	copied.Read("/file").WantBody("from the template")
	wantError(t, copied.Record(), "damaged")
}

func TestSleeperThatWasCopiedWakesAfterRestarts(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.Create(`"memory_mb": 128`)
	s.Act("stop")
	for _, copies := range []int{3, 0} {
		up.Stop()
		up.Start()
		for range copies {
			s.Snapshot()
		}
	}
	s.Act("resume")
	s.WantState("running")
}

func TestCopyThatWouldFillTheHostIsRefused(t *testing.T) {
	t.Parallel()
	up := rig.StartUpIn(t, filepath.Join(newVolume(t, "512M").dir, "data"))
	s := up.Create(`"memory_mb": 128`)
	s.Sh("yes | head -c 100000000 > /data")
	s.API("POST", "/fork-tree", `{"count": 8}`).WantProblem(503, "SANDBOX_FAILED", "no space left on the host's disk")
	equal(t, "the sandboxes", listed(up.Client, "/v1/sandboxes"), s.ID)
	equal(t, "a write next to it", s.Sh("yes | head -c 100000000 > /more; echo $?"), "0")
}

func TestCrashInACopyLeavesNoFiles(t *testing.T) {
	t.Parallel()
	up, faults := startFaulty(t, t.TempDir())
	s := up.CreateApp(`"memory_mb": 128`)
	s.Get("/count").WantBody("1")
	kept := s.Snapshot()
	for _, step := range []struct{ route, command string }{{"/snapshots", "checkpoint"}, {"/fork", "restore"}} {
		faults.Block(step.command)
		cut := background(func() rig.Reply { return s.API("POST", step.route, "", "Idempotency-Key", step.route) })
		faults.AwaitEntered(step.command)
		up.Signal(syscall.SIGKILL)
		cut()
		up.Start()
		faults.Unblock(step.command)
		equal(t, "the snapshots on disk", rig.Run(t, "ls", filepath.Join(up.Dir, "host", "snapshots")), kept+"\n")
	}
	s.Get("/count").WantBody("2")

	// A repeat of the interrupted request gives one fork that runs.
	fork := &rig.Sandbox{Client: up.Client, ID: idOf(s.API("POST", "/fork", "", "Idempotency-Key", "/fork"))}
	fork.WantState("running")
	equal(t, "the forks", listed(up.Client, "/v1/sandboxes?parent_id="+s.ID), fork.ID)
	s.API("DELETE", "", "").Want(204)
	up.API("DELETE", "/v1/snapshots/"+kept, "").Want(204)
	rig.Must(t, filepath.WalkDir(filepath.Join(up.Dir, "host"), func(path string, _ os.DirEntry, err error) error {
		if name := filepath.Base(path); name == "disk.img" || name == "memory" {
			t.Errorf("%s is left", path)
		}
		return err
	}))
}
