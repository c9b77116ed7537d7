package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestFileNamesAreBytes(t *testing.T) {
	c := startCLI(t)
	s := c.Create(`"name": "box", "memory_mb": 128`)
	const name = "caf\xe9.txt"
	rig.Must(t, os.MkdirAll(c.dir+"/in/d\xff", 0o755))
	rig.Must(t, errors.Join(os.WriteFile(c.dir+"/in/d\xff/"+name, []byte("text"), 0o644), os.Symlink("d\xff/"+name, c.dir+"/in/l\xfe\n")))
	c.run("sandbox cp in box:/home")
	c.run("sandbox cp box:/home/in out")
	c.sh("diff -r --no-dereference in out")

	watch := s.Events("GET", "/fs/watch?path=/home", "")
	watch.Want("ready", nil)
	exact := base64.StdEncoding.EncodeToString
	var moved, change struct {
		Name []byte `json:"name_base64"`
		Path []byte `json:"path_base64"`
	}
	s.API("POST", "/fs/move", fmt.Sprintf(`{"from": "", "to": "", "from_base64": %q, "to_base64": %q}`, exact([]byte("/home/in/d\xff/"+name)), exact([]byte("/home/"+name)))).Want(200).Decode(&moved)
	watch.Want("change", &change)
	equal(t, "the names", string(moved.Name)+string(change.Path), name+"/home/"+name)
	s.API("POST", "/fs/move", `{"from": "/a", "to": "/b", "to_base64": "!"}`).WantProblem(422, "INVALID_REQUEST", "to_base64")

	c.prints(`"sent":2`, "deploy in --json --port 80 --cmd", "httpd -f -p 80")
	c.prints(`"sent":0,"removed":0`, "deploy in --json")
	c.sh("rm -r in/*")
	c.prints(`"sent":0,"removed":2`, "deploy in --json")
}
