package hostpath

import (
	"testing"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

func TestOnlyTheHostsPathsAreHidden(t *testing.T) {
	const dir = "/srv/my data"
	for _, c := range []struct {
		code       sandbox.Code
		text, want string
	}{
		{sandbox.CodeFailed, "mount /srv/my data/sandboxes/1/disk.img on /run/rouse/a/1/disk: bad", "mount disk.img on disk: bad"},
		{sandbox.CodeFailed, `exec "/opt/bin/rouse-runsc" (lowerdir=/a/b:/c/d,x): 1/2`, `exec "rouse-runsc" (lowerdir=b:d,x): 1/2`},
		{sandbox.CodeSleepFailed, "statfs /srv/my data: see https://example.com/a/b", "statfs host: see https://example.com/a/b"},
		{sandbox.CodeSleepFailed, "read unix @->/run/rouse/1/runsc.sock: timeout", "read unix @->runsc.sock: timeout"},
		{sandbox.CodeInvalid, "the image cannot be read: open /srv/my data/templates/tmp1/index.json: gone", "the image cannot be read: open index.json: gone"},
		{sandbox.CodeFileNotFound, "/srv/my data/notes.txt does not exist", "/srv/my data/notes.txt does not exist"},
	} {
		if got := Problem(dir, sandbox.Errorf(c.code, "%s", c.text)).Detail; got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
