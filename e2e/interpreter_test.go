package e2e

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// imported is a host's folder of templates that has the code interpreter, once a test has imported it. TestMain removes it.
var imported struct {
	sync.Mutex
	dir string
}

// addCodeInterpreter gives a Rouse the large template. Importing it takes most of a minute, so later tests get hard links to its files.
func addCodeInterpreter(t *testing.T, up *rig.Up) {
	imported.Lock()
	defer imported.Unlock()
	templates := filepath.Join(up.Dir, "host", "templates")
	if imported.dir != "" {
		up.Stop()
		rig.Run(t, "cp", "-alT", "--remove-destination", imported.dir, templates)
		up.Start()
		return
	}
	rig.Run(t, "env", "ROUSE_URL=http://"+up.Address, "ROUSE_API_KEY="+rig.Key, rig.Path("bin/rouse"), "template", "add", "--shared", "code-interpreter", rig.Path(".tools/code-interpreter.tar"))
	dir, err := os.MkdirTemp("", "templates")
	rig.Must(t, err)
	rig.Run(t, "cp", "-alT", templates, dir)
	imported.dir = dir
}
