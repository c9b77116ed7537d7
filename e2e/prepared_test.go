package e2e

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// awaitBlank returns the cgroup of the gVisor sandbox that waits for the next guest.
func awaitBlank(t *testing.T, up *rig.Up) (group string) {
	t.Helper()
	rig.Eventually(t, "a blank has been created", func() bool {
		found, _ := filepath.Glob(filepath.Join(rig.RunDir(t, filepath.Join(up.Dir, "host")), "vacant-*", "pid"))
		if len(found) == 1 {
			group, _ = os.Readlink(filepath.Join(filepath.Dir(found[0]), "cgroup"))
		}
		return group != ""
	})
	return group
}

func TestKilledBlankCostsNoWake(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp()
	s.Act("hibernate")
	s.Get("/count").WantBody("1")
	s.Act("hibernate")
	group := awaitBlank(t, up)
	rig.Kill(t, group)
	s.Get("/count").WantBody("2").WantWake("hibernated")
	equal(t, "what is left of it", strings.Join(rig.Traces(group), ", "), "")
}

func TestNextDaemonRemovesTheBlanksOfAKilledOne(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp()
	s.Get("/count").WantBody("1")
	group := awaitBlank(t, up)
	up.Signal(syscall.SIGKILL)
	up.Start()
	equal(t, "what is left of it", strings.Join(rig.Traces(group), ", "), "")
	s.Get("/count").WantBody("2")
}

func TestGoferOfABlankEndsUpWithOnlyItsGuestsRoot(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp()
	var state struct{ GoferPid int }
	data, err := os.ReadFile(filepath.Join(rig.RunDir(t, filepath.Join(up.Dir, "host")), s.ID, "guest_sandbox:guest.state"))
	rig.Must(t, err)
	rig.Must(t, json.Unmarshal(data, &state))
	table, err := os.ReadFile("/proc/" + strconv.Itoa(state.GoferPid) + "/mountinfo")
	rig.Must(t, err)
	var mounts []string
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		flags := slices.DeleteFunc(strings.Split(fields[5], ","), func(flag string) bool { return strings.HasSuffix(flag, "atime") })
		mounts = append(mounts, fmt.Sprint(fields[4], flags, fields[6])) // The last is a dash unless mounts propagate.
	}
	slices.Sort(mounts)
	equal(t, "the gofer's mounts", strings.Join(mounts, " "), "/[rw nosuid nodev]- /dev/.rouse-agent[ro nosuid nodev]-")
	equal(t, "the agent can be written", s.Exec(`{"cmd": "echo >> /dev/.rouse-agent"}`).ExitCode == 0, false)
}

func TestLinkInATemplateLeadsTheAgentsMountNowhere(t *testing.T) {
	t.Parallel()
	up, outside := rig.StartUp(t), t.TempDir()
	var rootfs bytes.Buffer
	rig.Must(t, tar.NewWriter(&rootfs).WriteHeader(&tar.Header{Name: "dev", Typeflag: tar.TypeSymlink, Linkname: outside}))
	rootfs.Write(rootfsWith(t))
	up.API("PUT", "/v1/templates/linked", rootfs.String()).Want(201)
	equal(t, "the answer of a sandbox made from it", up.Create(`"template": "linked"`).Sh("echo fine"), "fine")
	entries, err := os.ReadDir(outside)
	rig.Must(t, err)
	equal(t, "files made on the host", len(entries), 0)
	equal(t, "mounts made on the host", len(rig.Mounts(outside)), 0)
	equal(t, "the next sandbox's answer", up.Create("").Sh("echo fine"), "fine")
}

func TestGuestsThatStartInABurstEachSeeTheirOwnSize(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	// No machine is prepared for most of them, so each is given to its guest the moment that runsc has created it.
	for n := range 12 {
		t.Run(strconv.Itoa(n), func(t *testing.T) {
			t.Parallel()
			size := 128 + n
			s := up.For(t).Create(fmt.Sprintf(`"memory_mb": %d`, size))
			equal(t, "the guest's memory", s.Sh("awk '/MemTotal/ { print $2 / 1024 }' /proc/meminfo"), strconv.Itoa(size))
			s.API("DELETE", "", "").Want(204)
		})
	}
}
