package rollouts

import (
	"reflect"
	"strconv"
	"testing"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// deployed returns m after a deploy in which the upload's ID is also the command and the commit.
func deployed(t *testing.T, m manifest.Manifest, service, upload string) manifest.Manifest {
	t.Helper()
	m, err := withRelease(m, sandbox.Deploy{Upload: upload, Service: sandbox.Service{Name: service, Cmd: upload}, Metadata: map[string]string{"commit": upload, upload: ""}})
	must(t, err)
	return m
}

func TestEachRollbackRestoresTheServiceAndTheMetadata(t *testing.T) {
	history := []manifest.Manifest{running(t, image("1"))}
	for n, upload := range []string{"a", "b", "c"} {
		m := deployed(t, history[n], "WEB", upload)
		if s := serviceNamed(m.Record.Spec, "web"); s.Cmd != upload || s.Env[sandbox.ReleaseEnv] != strconv.Itoa(n+1) || m.Record.Metadata["commit"] != upload || m.Releases[n].Number != n+1 {
			t.Fatalf("after deploy %s: %+v", upload, m)
		}
		history = append(history, m)
	}
	m, err := history[3], error(nil)
	for n := 2; n >= 0; n-- {
		if m, err = withoutRelease(m); err != nil || len(m.Releases) != n || !reflect.DeepEqual(inOrder(m.Record.Spec), inOrder(history[n].Record.Spec)) {
			t.Fatalf("got %+v, %v\nwant %+v", m.Record.Spec, err, history[n].Record.Spec)
		}
	}
	if m.Releases == nil {
		t.Error("with nil for its releases, the guest would keep the files of the first")
	}
}

func TestDeployAfterARollbackGetsANewNumberAndLeavesTheOldManifestAlone(t *testing.T) {
	second := deployed(t, deployed(t, running(t, image("1")), "web", "a"), "web", "b")
	first, err := withoutRelease(second)
	must(t, err)
	if third := deployed(t, first, "web", "c"); third.Releases[1].Number != 3 || second.Releases[1].Upload != "b" || second.Record.Metadata["commit"] != "b" {
		t.Errorf("got %+v after %+v", third.Releases, second.Releases)
	}
}

func TestRollbackNeedsAnEarlierRelease(t *testing.T) {
	never := running(t, image("1"))
	oldest := never
	for n := range sandbox.KeptReleases + 3 {
		oldest = deployed(t, oldest, "web", strconv.Itoa(n))
		oldest.Releases = latest(oldest.Releases)
	}
	for range sandbox.KeptReleases {
		var err error
		oldest, err = withoutRelease(oldest)
		must(t, err)
	}
	for name, m := range map[string]manifest.Manifest{"no deploy": never, "a new service": deployed(t, never, "job", "a"), "the oldest that is kept": oldest} {
		if _, err := withoutRelease(m); !sandbox.Is(err, sandbox.CodeNoRelease) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestUploadIsDeployedOnlyOnce(t *testing.T) {
	m := deployed(t, deployed(t, running(t, image("1")), "web", "a"), "web", "b")
	if _, err := withRelease(m, sandbox.Deploy{Upload: "a", Service: sandbox.Service{Name: "web", Cmd: "x"}}); !sandbox.Is(err, sandbox.CodeInvalid) {
		t.Errorf("got %v", err)
	}
}

func TestFirstDeployCanBeRolledBackAgainAndAgain(t *testing.T) {
	m, err := running(t, image("1")), error(nil)
	for _, upload := range []string{"a", "b"} {
		m, err = withoutRelease(deployed(t, m, "web", upload))
		must(t, err)
	}
}
