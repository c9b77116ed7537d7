package e2e

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// skipOnFirecracker is for a test of what only gVisor does.
func skipOnFirecracker(t *testing.T) {
	if rig.OnFirecracker {
		t.Skip("SKIPPED: this is about gVisor, and the runtime under test is Firecracker")
	}
}

// holding runs a service that does before, waits for the file /go, and then does after. It returns the function that lets it go on, and waits for it.
func holding(t *testing.T, s *rig.Sandbox, before, after string) (finish func()) {
	s.Serve(before + "; touch /ready; until [ -e /go ]; do sleep 0.05; done; " + after + "; touch /done; exec sleep 9999")
	rig.Eventually(t, "the service is ready", func() bool { return s.Read("/ready").Status == 200 })
	return func() {
		s.Write("/go", "")
		rig.Eventually(t, "the service is done", func() bool { return s.Read("/done").Status == 200 })
	}
}

func TestGuestThatCannotBeSavedIsPausedAndSaysWhyOnce(t *testing.T) {
	skipOnFirecracker(t)
	t.Parallel()
	up := rig.StartUp(t)
	for _, c := range []struct{ before, after, why, want string }{
		{"exec 3>>/a; echo 1 >&3; ln /a /b; rm /a", "echo 2 >&3", "hard links", "1\n2\n"},
		{"exec 3>>/a; ln /a /c; exec 4</c; echo 1 >&3; rm /a /c", "cat <&4 >/b; exec 4<&-", "hard links", "1\n"},
		{"exec 3>/a; dd if=/dev/zero bs=1M count=300 >&3; rm /a", "stat -L -c %s /proc/self/fd/3 >/b", "too large", "314572800\n"},
		{"mkfifo /p; exec 3<>/p; echo 1 >&3; rm /p", "head -n 1 <&3 >/b", "FIFO", "1\n"},
	} {
		s := up.Create(`"memory_mb": 512, "persistent": true`)
		finish := holding(t, s, c.before, c.after+"; exec 3>&-")
		for range 2 {
			reply := s.API("POST", "/hibernate", "").Want(200)
			wantWarning(t, reply, c.why)
			wantError(t, s.WantState("paused"), c.why)
			refusal := s.API("POST", "/fork", "").WantProblem(503, "SNAPSHOT_FAILED", c.why)
			equal(t, "a stack trace in "+refusal.Body, strings.Contains(refusal.Body, "goroutine"), false)
			s.Act("resume")
		}
		equal(t, "how often the events say why", strings.Count(s.API("GET", "/events", "").Body, c.why), 1)
		finish()
		s.Read("/b").WantBody(c.want)
		equal(t, "the epoch", s.Record().Epoch, 1)
		equal(t, "the state once the file is closed", s.Act("hibernate").State, "hibernated")
	}
}

// The largest deleted file that is let through must fit beside what the guest holds, in the checkpoint and in the restore.
func TestDeletedFileThatFitsIsHibernatedWhole(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).Create(`"memory_mb": 512, "persistent": true`)
	finish := holding(t, s, "head -c 14000000 /dev/urandom >/a; md5sum </a >/sum; exec 3</a; rm /a; "+
		// Replacing an open file, as an upgrade or an editor does, must not keep a guest from hibernating.
		"exec 4</etc/group 5>/log; touch /new /next; mv /new /etc/group; mv /next /log", "md5sum <&3 >/after")
	for range 2 {
		equal(t, "the state", s.Act("hibernate").State, "hibernated")
		equal(t, "last_error", s.Act("resume").LastError, "")
	}
	finish()
	s.Read("/after").WantBody(s.Read("/sum").Want(200).Body)
}

func TestInodeNumbersOutlastEverySleep(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).Create(`"memory_mb": 128, "persistent": true`)
	const list = "find /deep /etc /usr /var | sort | xargs stat -c '%i %n'"
	s.Sh("mkdir -p /deep/a/b/c/d/e /deep/z /usr/local/new; touch /deep/a/b/file; echo >>/etc/group")
	before := s.Sh(list)
	for _, sleep := range sleeps {
		s.Act(sleep.action)
		s.Sh("ls -R /var /usr /deep/z") // Looking things up in another order is what would renumber them.
		equal(t, "the inode numbers after "+sleep.action, s.Sh(list), before)
	}
}

// fileTwins are the same tree of files in a guest and on the host's own kernel, each behind guestapp.
type fileTwins struct {
	t      *testing.T
	guest  *rig.Sandbox
	host   *rig.Client
	root   string
	random *rand.Rand
	steps  []string
}

// do makes one operation on both, and fails unless it has the same outcome.
func (f *fileTwins) do(query string) {
	f.t.Helper()
	f.steps = append(f.steps, query)
	want := f.host.Do(f.host.Request("GET", "http://host/file?"+query, nil)).Want(200).Body
	f.same(query, f.guest.Get("/file?"+query).Want(200).Body, want)
}

func (f *fileTwins) same(what, got, want string) {
	f.t.Helper()
	if got != want {
		f.t.Fatalf("%s gave:\n%s\nwant:\n%s\nafter these last steps:\n%s", what, got, want, strings.Join(f.steps[max(0, len(f.steps)-40):], "\n"))
	}
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func (f *fileTwins) randomOperation() {
	path := func() string {
		return pick(f.random, "", "", "", "d/", "old/") + pick(f.random, "a", "b", "c", "d", "old")
	}
	op := pick(f.random, "open", "open", "open", "open", "write", "write", "write", "write", "map", "truncate", "close",
		"remove", "remove", "rename", "rename", "link", "symlink", "mkdir", "mkfifo", "socket", "chmod")
	a, n := path(), f.random.IntN(10_000)
	info, _ := os.Lstat(filepath.Join(f.root, a))
	switch {
	case op == "open":
		n = pick(f.random, os.O_RDWR|os.O_CREATE, os.O_RDWR|os.O_CREATE|os.O_APPEND, os.O_RDWR|os.O_TRUNC, os.O_RDONLY)
	case op == "chmod":
		n = pick(f.random, 0o600, 0o755)
	case op == "link" && info != nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0:
		return // gVisor refuses it, asleep or not.
	}
	f.do(fmt.Sprintf("op=%s&a=%s&b=%s&slot=%d&n=%d&text=<%d>", op, a, path(), f.random.IntN(3), n, len(f.steps)))
}

// interrupt hibernates, forks or stops the guest, none of which its files may notice.
func (f *fileTwins) interrupt(outcomes map[string]int) {
	exact := func() string { return f.guest.Get("/file?op=dump&n=1").Want(200).Body }
	before, action := exact(), pick(f.random, "hibernate", "hibernate", "hibernate", "fork", "stop")
	f.steps = append(f.steps, action)
	if action == "stop" {
		f.stop()
	} else if action == "hibernate" {
		action = f.guest.Act("hibernate").State
	} else if reply := f.guest.API("POST", "/fork", ""); reply.Status != 201 {
		reply.WantProblem(503, "SNAPSHOT_FAILED", "gVisor")
		action = "refused fork"
	} else {
		f.same("the parent of a fork", exact(), before)
		parent := f.guest
		f.guest = &rig.Sandbox{Client: parent.Client, ID: idOf(reply)}
		f.guest.Act("promote")
		parent.API("DELETE", "", "").Want(204)
	}
	if outcomes[action]++; action != "stop" {
		f.same("the dump after "+action, exact(), before)
	}
	f.do("op=dump")
}

func (f *fileTwins) stop() {
	f.guest.Act("stop")
	for slot := range 3 {
		f.do(fmt.Sprint("op=close&slot=", slot))
	}
	rig.Must(f.t, filepath.WalkDir(f.root, func(path string, entry fs.DirEntry, err error) error {
		// gVisor keeps these in memory, as the manual says.
		if err == nil && entry.Type()&(fs.ModeNamedPipe|fs.ModeSocket) != 0 && !rig.OnFirecracker {
			err = os.Remove(path)
		}
		return err
	}))
}

func TestRandomFileOperationsAcrossSleepsMatchTheHostsKernel(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	// The guest starts with files of its template, which are on another filesystem than those that it writes.
	archive := rootfsWith(t, "work/old/a", "from the template", "work/old/b", "this too")
	up.API("PUT", "/v1/templates/files", string(archive)).Want(201)
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("ROUSE_TEST_SEED"), "1"), 10, 64)
	rig.Must(t, err)
	rounds, err := strconv.Atoi(cmp.Or(os.Getenv("ROUSE_TEST_EXAMPLES"), "40"))
	rig.Must(t, err)
	address := rig.Address()
	f := &fileTwins{t: t, guest: up.CreateApp(`"template": "files"`), host: rig.NewClient(t, address), random: rand.New(rand.NewPCG(seed, 0))}
	dir, err := os.MkdirTemp("", "twin") // A socket's path must be short.
	rig.Must(t, err)
	defer os.RemoveAll(dir)
	f.root = dir + "/work"
	rig.Must(t, os.WriteFile(dir+"/archive", archive, 0o600))
	rig.Run(t, "tar", "--extract", "--file", dir+"/archive", "--directory", dir, "work")
	rig.Start(t, nil, "sh", "-c", `umask 022; exec "$@"`, "sh", rig.Path(".tools/guestapp"), "-listen", address, "-root", f.root)
	rig.Eventually(t, "the twin on the host listens", func() bool { return f.host.Do(f.host.Request("GET", "http://host/hello", nil)).Status == 200 })
	outcomes := map[string]int{}
	for range rounds {
		for range 12 {
			f.randomOperation()
		}
		f.do("op=dump")
		f.interrupt(outcomes)
	}
	t.Logf("ROUSE_TEST_SEED=%d: %d steps, with %v", seed, len(f.steps), outcomes)
	equal(t, "a sleep that only ever pauses would pass, so it must hibernate", outcomes["hibernated"] > rounds/8, true)
}

func TestWriteToAHardLinkOfTheTemplateStaysUnderItsName(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	rig.Must(t, errors.Join(files.WriteHeader(&tar.Header{Name: "a", Mode: 0o644}), files.WriteHeader(&tar.Header{Name: "b", Typeflag: tar.TypeLink, Linkname: "a"}), files.Flush()))
	up.API("PUT", "/v1/templates/linked", archive.String()+string(rootfsWith(t))).Want(201)
	s := up.Create(`"template": "linked", "memory_mb": 128, "persistent": true`)
	s.Sh("cat /a; echo -n written >>/b")
	s.Act("hibernate")
	s.Read("/b").WantBody("written")
}
