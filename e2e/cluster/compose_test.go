package cluster

import (
	"os"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestRealSoftwareComposeAcrossHosts(t *testing.T) {
	if os.Getenv("ROUSE_TEST_APPS") == "" {
		t.Skip("NOT RUN: this needs an image of Debian's packages; see `make test-apps`")
	}
	c := start(t, "")
	example := func(script string, args ...string) string {
		return strings.TrimSpace(rig.Run(t, "env", append([]string{
			"ROUSE_URL=http://" + c.Address, "ROUSE_API_KEY=" + c.Key, "NO_PROXY=*", "IDLE=3s", "WEB_IMAGE=preview-stack", "DB_IMAGE=preview-stack",
			"COMPOSE_FILE=compose.yaml:offline/compose.yaml", rig.Path("examples/preview-stack/" + script),
		}, args...)...))
	}
	example("offline/add-template.sh", rig.Path(".tools/debian-apps.tar"))
	c.awaitTemplateTravels("preview-stack")
	output := strings.Fields(example("preview.sh", "up", "12"))
	url, web, db := output[len(output)-1], &rig.Sandbox{Client: c.Client, ID: "pr-12-web"}, &rig.Sandbox{Client: c.Client, ID: "pr-12-db"}
	equal(t, "the two share a host", c.hostOf(web) == c.hostOf(db), false)

	for _, e := range c.edges {
		web.Await("hibernated")
		db.Await("hibernated")
		equal(t, "what curl prints", rig.Run(t, "curl", "-sS", "--noproxy", "*", "--connect-to", "::"+e.Address, url), "Welcome to "+url+"\n")
	}

	epoch := db.Await("hibernated").Epoch
	tenant, _ := c.NewWorkspace("tenant")
	for _, outsider := range []*rig.Sandbox{c.Create(`"network": "pr-13", "memory_mb": 128`), tenant.Create(`"network": "pr-12", "memory_mb": 128`)} {
		for _, name := range []string{"db", "pr-12-db", "pr-12-db.internal"} {
			equal(t, "an outsider reaches "+name, outsider.Exec(rig.JSON("cmd", "nc -w 1 "+name+" 5432 </dev/null")).ExitCode, 1)
		}
	}
	equal(t, "the database's epoch", db.WantState("hibernated").Epoch, epoch)
	c.Create(`"network": "pr-12", "memory_mb": 128`).Sh("nc -w 10 db 5432 </dev/null")
	example("preview.sh", "down", "12")
}

// awaitTemplateTravels waits until a new template's sandboxes can start on another host than the one that imported it.
func (c *cluster) awaitTemplateTravels(name string) {
	fields := `"template": "` + name + `", "memory_mb": 128`
	first := c.Create(fields)
	rig.Eventually(c.t, "a second host takes the template", func() bool {
		second := c.Create(fields)
		defer func() { second.API("DELETE", "", "").Want(204) }()
		return c.hostOf(second) != c.hostOf(first)
	})
	first.API("DELETE", "", "").Want(204)
}
