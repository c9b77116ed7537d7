package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// shopFile has a store that is slow to get healthy, and a web app that notes at its start what the store says.
const shopFile = `
name: shop
services:
  store:
    image: ${STORE_IMAGE:-base}
    command: [sh, -c, "${STORE_CMD:-[ -e /data/row ] || (busybox sleep 1; echo first >/data/row); exec httpd -f -p 5432 -h /data}"]
    init: true
    ports: ["5432:5432"]
    volumes: [data:/data]
    healthcheck: {test: [CMD, ls, /data/row]}
    mem_limit: ${STORE_MEMORY:-128m}
  web:
    image: base
    init: true
    working_dir: /site
    command: [sh, -c, 'wget -qO row http://store:5432/row; echo "$$GREETING $$ROUSE_APP_URL" >env; exec httpd -f -p ${PORT:-8080}']
    environment: [GREETING]
    ports: ["80:${PORT:-8080}"]
    depends_on: {store: {condition: service_healthy}}
    mem_limit: 128m
volumes:
  data:
`

// composed is the output of `rouse compose --json`.
type composed struct {
	Services []struct {
		Service, ID, Outcome string
		Ports                []struct{ URL, Visibility string }
	}
}

func (c cli) writeCompose(content string) {
	rig.Must(c.t, os.WriteFile(filepath.Join(c.dir, "compose.yaml"), []byte(content), 0o600))
}

// with returns the CLI with more variables.
func (c cli) with(env ...string) cli {
	c.env = append(env, c.env...)
	return c
}

// composes runs `rouse compose` and wants these outcomes.
func (c cli) composes(line, outcomes string) (report composed) {
	c.t.Helper()
	c.decode(&report, "compose "+line)
	var got []string
	for _, service := range report.Services {
		got = append(got, service.Service+" "+service.Outcome)
	}
	equal(c.t, "compose "+line, strings.Join(got, ", "), outcomes)
	return report
}

func TestComposeComesUpChangesAndGoesDown(t *testing.T) {
	c := startCLI(t)
	c.writeCompose(shopFile)
	store, web := c.named("shop-store"), c.named("shop-web")
	first := c.with("GREETING=hello").composes("up --subdomain pr-1 --idle 1h --delete-after 14d -m commit=a", "store created, web created")
	url := strings.TrimSuffix(first.Services[1].Ports[0].URL, "/")
	equal(t, "the URL has the subdomain", strings.HasPrefix(url, "http://pr-1."), true)
	equal(t, "the published port of the store", first.Services[0].Ports[0].Visibility, "private")
	c.visit(url + "/row").WantBody("first\n")
	c.visit(url + "/env").WantBody("hello " + first.Services[1].Ports[0].URL + "\n")

	// Nothing has changed, so nothing wakes. Nor does a change of the clocks or of who may visit.
	store.Act("hibernate")
	web.Act("hibernate")
	c.with("GREETING=hello").composes("up --subdomain pr-1 --idle 1h --delete-after 14d -m commit=a", "store unchanged, web unchanged")
	c.with("GREETING=hello").composes("up --private --idle 2h", "store updated, web updated")
	c.with("GREETING=hello").prints(`store +shop-store +unchanged +store:5432 \(private\)\nweb +shop-web +unchanged +http://pr-1\.\S+ \(private\)$`, "compose up")
	c.visit(url + "/row").Want(401)
	web.WantState("hibernated")

	// A variable goes, and the URL follows the app to another port.
	c.with("PORT=3000").composes("up --private=false", "store unchanged, web updated")
	c.visit(url + "/env").WantBody(" " + first.Services[1].Ports[0].URL + "\n")
	renamed := c.composes("up --subdomain pr-2 -m commit=b", "store updated, web updated").Services[1].Ports[0].URL
	c.visit(strings.TrimSuffix(renamed, "/") + "/env").WantBody(" " + renamed + "\n")
	equal(t, "the new label", listed(c.Client, "/v1/sandboxes?metadata=commit=b"), first.Services[0].ID+" "+first.Services[1].ID)
	c.composes("up -m commit=b", "store unchanged, web unchanged")

	store.Write("/data/row", "second\n")
	c.composes("down", "web deleted, store stopped")
	c.composes("down", "store stopped")
	c.composes("up --subdomain pr-1", "store started, web created")
	c.visit(url + "/row").WantBody("second\n")

	c.writeCompose("{name: shop, services: {idle: {image: base, init: true, command: sleep 999, mem_limit: 128m}}}")
	_, warnings, _ := c.try("compose up")
	equal(t, "the services that left are named", strings.Count(warnings, "is no longer in the file"), 2)
	c.composes("up --remove-orphans", "idle unchanged, store stopped, web deleted")
	c.sh("rm compose.yaml")
	c.composes("-p shop down -v", "idle deleted, store deleted")
}

func TestComposeKeepsVolumesThroughANewImageOrAFailure(t *testing.T) {
	t.Parallel()
	registry, docker := startRegistry(t), t.TempDir()
	login := base64.StdEncoding.EncodeToString([]byte("team:" + registryPassword))
	rig.Must(t, os.WriteFile(filepath.Join(docker, "config.json"), fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, registry.host, login), 0o600))
	up := rig.StartUp(t, "--registry", registry.host)
	up.Stop()
	up.Env = []string{"DOCKER_CONFIG=" + docker}
	up.Start()
	image := func(version string) string {
		return "STORE_IMAGE=" + registry.publish(version, v1.Config{}, registry.putBytes(types.OCIUncompressedLayer, rootfsWith(t, "version", version)))
	}
	c := cli{Up: up, t: t, dir: t.TempDir(), env: []string{"ROUSE_URL=http://" + up.Address}}
	c.writeCompose(shopFile)
	store := c.named("shop-store")
	id := c.with(image("1")).composes("up", "store created, web created").Services[0].ID
	store.Write("/data/row", "kept\n")
	store.Write("/scratch", "lost")
	c.with(image("1")).composes("up -m commit=a", "store updated, web updated")

	second := c.with(image("2"), "STORE_MEMORY=192m")
	second.composes("up", "store updated, web unchanged")
	isSecond := func() {
		t.Helper()
		store.Read("/version").WantBody("2")
		equal(t, "the row", c.named("shop-web").Sh("wget -qO- http://store:5432/row"), "kept")
		equal(t, "its ID and size", fmt.Sprint(store.Record().ID, store.Record().MemoryMB), fmt.Sprint(id, 192))
	}
	isSecond()
	store.Read("/scratch").Want(404)

	broken := c.with(image("3"), "STORE_CMD=echo no luck; exit 1")
	broken.fails("no luck", "compose up")
	isSecond()
	second.composes("up", "store unchanged, web unchanged")

	// Of a stopped sandbox the server expects nothing, so here it is the command that goes back.
	c.composes("down", "web deleted, store stopped")
	broken.fails("put back as it was", "compose up")
	store.WantState("stopped")
	second.composes("up", "store started, web created")
	isSecond()
}

func TestComposeLeavesNothingAfterARefusalAndTouchesOnlyItsOwn(t *testing.T) {
	c := startCLI(t)
	c.fails("there is no compose.yaml", "compose up")
	c.writeCompose(strings.Replace(shopFile, "working_dir: /site", "volumes: [./site:/site]", 1))
	c.fails("services.web.volumes: /site is a bind mount", "compose up")
	c.writeCompose(shopFile)
	c.with("STORE_IMAGE=127.0.0.1:1/store:1").fails("rouse template add store-1.", "compose up")
	c.with("STORE_CMD=echo no luck; exit 1").fails("no luck", "compose up")
	c.with("STORE_CMD=echo waiting; exec sleep 999").fails("its healthcheck ended with exit code 1", "compose up --wait-timeout 1")
	equal(t, "what is left", listed(c.Client, "/v1/sandboxes"), "")

	stranger := c.Create(`"name": "shop-web", "network": "shop", "memory_mb": 128`)
	c.fails("there is a sandbox shop-web that this project did not make", "compose up")
	c.composes("-p other up", "store created, web created")
	c.composes("down -v", "")
	c.composes("-p other down -v", "web deleted, store deleted")
	equal(t, "what is left", listed(c.Client, "/v1/sandboxes"), stranger.ID)
}

func TestRealSoftwareComposePreviewStack(t *testing.T) {
	needsDebianImages(t)
	c := startCLI(t)
	example := func(script string, args ...string) string {
		return strings.TrimSpace(rig.Run(t, "env", append([]string{
			"ROUSE_URL=http://" + c.Address, "ROUSE_API_KEY=" + c.Key, "IDLE=3s", "WEB_IMAGE=preview-stack", "DB_IMAGE=preview-stack",
			"COMPOSE_FILE=compose.yaml:offline/compose.yaml", rig.Path("examples/preview-stack/" + script),
		}, args...)...))
	}
	example("offline/add-template.sh", rig.Path(".tools/debian-apps.tar"))
	output := strings.Fields(example("preview.sh", "up", "12"))
	url, web, db := output[len(output)-1], c.named("pr-12-web"), c.named("pr-12-db")
	equal(t, "the URL has the subdomain", strings.HasPrefix(url, "http://pr-12."), true)

	web.Await("hibernated")
	db.Await("hibernated")
	equal(t, "what curl prints", rig.Run(t, "curl", "-sS", "--noproxy", "*", url), "Welcome to "+url+"\n")

	// The web app's peer has an address that is of no use to others either, and their tries wake nothing.
	address := strings.Fields(web.Sh("getent hosts db"))[0]
	db.Await("hibernated")
	epoch := db.Record().Epoch
	tenant, _ := c.NewWorkspace("tenant")
	for _, outsider := range []*rig.Sandbox{c.Create(`"network": "pr-13", "memory_mb": 128`), tenant.Create(`"network": "pr-12", "memory_mb": 128`)} {
		for _, name := range []string{"db", "pr-12-db", "pr-12-db.internal", address} {
			equal(t, "an outsider reaches "+name, outsider.Exec(rig.JSON("cmd", "nc -w 1 "+name+" 5432 </dev/null")).ExitCode, 1)
		}
	}
	equal(t, "the database's epoch", db.WantState("hibernated").Epoch, epoch)
	c.Create(`"network": "pr-12", "memory_mb": 128`).Sh("nc -w 10 db 5432 </dev/null")

	// A second push keeps the data.
	c.Do(c.Request("POST", url, strings.NewReader("it's kept"))).Want(200)
	example("preview.sh", "up", "12")
	c.visit(url).WantBody("Welcome to " + url + "\nit's kept\n")
	example("preview.sh", "down", "12")
	equal(t, "what is left", listed(c.Client, "/v1/sandboxes?metadata=pull-request=12"), "")
}
