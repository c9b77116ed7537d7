package e2e

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestDeclaredTemplateRunsItsEntrypoint(t *testing.T) {
	t.Parallel()
	e := startStockEdge(t, "", "")
	var archive bytes.Buffer
	rig.Must(t, tarball.Write(name.MustParseReference("site:1"), siteImage(t), &archive))
	e.API("PUT", "/v1/templates/uploaded", archive.String()).Want(201)
	site := func(name, options string) string {
		return fmt.Sprintf("http://%s.test:PORT {\nrouse_app %[1]s 3000 {\n%s\n}\n}\n", name, options)
	}
	sites := func(option string) string {
		return site("runs", "template uploaded\nenv A declared") + site("later", "template uploaded\n"+option) + site("none", "template base\nenv A kept")
	}
	e.reload("", sites("entrypoint off"))
	e.get("runs.test", "/said").WantBody("it is declared\n")
	for _, name := range []string{"later", "none"} {
		rig.Eventually(t, name+" is made", func() bool { return strings.Contains(e.named(name).API("GET", "", "").Body, `"ready":true`) })
		e.named(name).API("GET", "/services", "").WantBody(`{"services":[]}` + "\n")
	}
	equal(t, "env with no service", e.named("none").Sh("echo $A"), "kept")
	e.reload("", sites("entrypoint on"))
	e.get("later.test", "/said").WantBody("it is image\n")

	runAs := func(user, word string) {
		e.reload("", sites("user "+user+"\ncommand \"echo "+word+" $(id -u) >/tmp/"+word+"; exec httpd -f -p 3000 -h /tmp\""))
		rig.Eventually(t, "the overrides apply", func() bool { return e.get("later.test", "/"+word).Body == word+" "+user+"\n" })
	}
	runAs("77", "first")
	runAs("78", "second")
}

func TestDeclarationAppliesToADeployedApp(t *testing.T) {
	t.Parallel()
	e := startStockEdge(t, "", "")
	c := cli{Up: &rig.Up{Client: e.Client}, t: t, dir: t.TempDir(), env: []string{"ROUSE_URL=http://" + e.Address, "ROUSE_API_KEY=" + rig.Key}}
	c.sh("mkdir app")
	preview := c.run("deploy app --memory-mb 128 --port 80 --cmd", "echo -n $WORD >word; exec httpd -f -p 80")
	site := func(option string) string {
		return "http://app.test:PORT {\nrouse_app app 80 {\nenv WORD declared\n" + option + "\n}\n}"
	}
	e.reload("", site(""))
	rig.Eventually(t, "the app has the variable", func() bool { return e.get("app.test", "/word").Body == "declared" })
	c.visit(preview+"/word").WantProblem(401, "UNAUTHORIZED")
	c.run("deploy app")
	e.get("app.test", "/word").WantBody("declared")
	c.visit(preview + "/word").Want(401)
	equal(t, "a warning about its size", strings.Contains(e.edge.Output(), "keeps its template"), false)
	e.reload("", site("visibility public"))
	rig.Eventually(t, "the preview is public", func() bool { return c.visit(preview+"/word").Status == 200 })
}
