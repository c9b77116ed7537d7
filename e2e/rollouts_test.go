package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// writeSteadily has guestapp note 50 numbers a second, each with a request of its own, and one request in 50 is slow. The
// function that it returns stops that, and fails unless every request succeeded and the file has each number once.
func writeSteadily(t *testing.T, s *rig.Sandbox, file string) (check func()) {
	var requests sync.WaitGroup
	var replies sync.Map
	ticks, quit, count := time.NewTicker(20*time.Millisecond), make(chan struct{}), 0
	requests.Go(func() {
		for ; ; count++ {
			select {
			case <-quit:
				return
			case <-ticks.C:
			}
			n := count
			requests.Go(func() {
				replies.Store(n, s.Post(fmt.Sprintf("/append?path=%s&ms=%d", file, 300*max(1-n%50, 0)), fmt.Sprintln(n)))
			})
		}
	})
	stop := sync.OnceFunc(func() { close(quit); requests.Wait() })
	t.Cleanup(stop)
	return func() {
		t.Helper()
		stop()
		var slowest time.Duration
		for _, reply := range replies.Range {
			slowest = max(slowest, reply.(rig.Reply).Want(200).Took)
		}
		noted := strings.Fields(s.Read(file).Want(200).Body)
		equal(t, "the writes", len(noted), count)
		equal(t, "the different writes", len(slices.Compact(slices.Sorted(slices.Values(noted)))), count)
		t.Logf("%d requests, of which the slowest took %v", count, slowest)
	}
}

// deployVersion deploys guestapp with a start script.
func (c cli) deployVersion(script, flags string, more ...string) (stderr string, code int) {
	c.sh(fmt.Sprintf("mkdir -p shop; cp -u %s shop/; echo '%s' >shop/start", rig.Path(".tools/guestapp"), script))
	_, stderr, code = c.try("deploy shop --memory-mb 256 --port 3000 "+flags, append(more, "--cmd", "exec sh start")...)
	return stderr, code
}

func version(name any) string { return fmt.Sprintf("NAME=%v exec ./guestapp", name) }

func (c cli) mustDeploy(script, flags string, more ...string) *rig.Sandbox {
	c.t.Helper()
	stderr, code := c.deployVersion(script, flags, more...)
	equal(c.t, "the exit code, after "+stderr, code, 0)
	return &rig.Sandbox{Client: c.Client, ID: c.named("shop").Record().ID}
}

func TestTwentyDeploysFailNoRequest(t *testing.T) {
	c := startCLI(t)
	s := c.mustDeploy(version(0), "")
	check, live := writeSteadily(t, s, "/app/orders"), 0
	broken := map[int]struct{ script, build, mention string }{
		3:  {"echo cannot import; exit 1", "", "cannot import"},
		7:  {version(7), "rm guestapp; exit 3", "exit code 3"},
		10: {"exec sleep 900", "", "not ready"},
		14: {"exec ./guestapp -listen :3001", "", "listens on port 3001, and not on 3000"},
		// As gunicorn does, it listens before it finds that it cannot serve.
		18: {"nc -l -p 3000 -e true; exit 1", "", "keeps ending"},
	}
	for n := 1; n <= 20; n++ {
		if fault, isBroken := broken[n]; isBroken {
			stderr, code := c.deployVersion(fault.script, "", "--build", fault.build)
			equal(t, "it fails and says why: "+stderr, code != 0 && strings.Contains(stderr, fault.mention), true)
		} else {
			live = n
			c.mustDeploy(version(n), "", "--build", []string{"", "echo built >out"}[n%2])
		}
		s.Get("/hello").WantBody(fmt.Sprint("hello", live))
	}
	c.run("rollback shop")
	s.Get("/hello").WantBody("hello19")
	check()
}

func TestFailedDeployStaysUndoneAndRollbackGoesBack(t *testing.T) {
	c := startCLI(t)
	s := c.mustDeploy(version("a"), "-m commit=a")
	c.fails("no earlier release", "rollback shop")
	c.sh("touch shop/added")
	c.mustDeploy(version("b"), "-m commit=b -e MORE=1")
	s.Write("/app/data", "written")
	_, code := c.deployVersion("exit 1", "-m commit=c")
	equal(t, "the exit code", code, 1)
	s.Act("restart")
	s.Get("/hello").WantBody("hellob")
	c.prints(`\n2 +app .*commit=b\n1 +app .*commit=a$`, "sandbox releases shop")

	// The host daemon ends while a release that never gets ready is being tried.
	c.sh("echo 'echo tried; exec sleep 900' >shop/start")
	attempt := c.command("deploy", "shop", "--wait", "600")
	rig.Must(t, attempt.Start())
	rig.Eventually(t, "the release is being tried", func() bool { return strings.Contains(c.run("sandbox logs shop"), "tried") })
	rig.Must(t, attempt.Process.Kill())
	_ = attempt.Wait()
	c.Signal(syscall.SIGKILL)
	c.Start()
	rig.Eventually(t, "the old release serves", func() bool { return s.Get("/hello").Body == "hellob" })

	s.Act("hibernate")
	c.run("rollback shop")
	s.Get("/hello").WantBody("helloa")
	equal(t, "the files and the environment", c.run("sandbox exec --service app shop", "echo $(ls) $(cat data) $MORE"), "data guestapp start written")
	c.prints("commit=a", "sandbox get shop")
	c.mustDeploy(version("d"), "")
	s.Read("/app/added").Want(200)
}

// publishApp makes a template whose entry point is a shell line, in an image with guestapp and the VOLUME /data.
func publishApp(t *testing.T, c *rig.Client, registry *privateRegistry, name, line string) {
	layer := rootfsWith(t, "guestapp", rig.Run(t, "cat", rig.Path(".tools/guestapp")), "data/seed", name, "version", name)
	config := v1.Config{Env: []string{"NAME=" + name}, Entrypoint: []string{"sh", "-c", line}, Volumes: map[string]struct{}{"/data": {}}}
	pullWith(c, name, registry.publish(name, config, registry.putBytes(types.OCIUncompressedLayer, layer)), registryPassword).Want(201)
}

func TestUpgradesFailNoRequestAndKeepVolumes(t *testing.T) {
	t.Parallel()
	registry := startRegistry(t)
	up := rig.StartUp(t, "--registry", registry.host)
	c := cli{Up: up, t: t, dir: t.TempDir(), env: []string{"ROUSE_URL=http://" + up.Address}}
	for name, line := range map[string]string{"one": "exec /guestapp", "two": "exec /guestapp -listen 0.0.0.0:3000", "broken": "echo spoiled >/data/orders; exit 1"} {
		publishApp(t, up.Client, registry, name, line)
	}
	s := up.Create(`"name": "shop", "template": "one", "entrypoint": true, "persistent": true, "memory_mb": 256, "env": {"OWN": "kept"}, "ports": [{"port": 3000, "visibility": "public"}]`)
	s.Sh("echo -n lost >/elsewhere")
	check, live := writeSteadily(t, s, "/data/orders"), "one"
	for n := 1; n <= upgrades(); n++ {
		if n%4 == 2 {
			c.fails("as it was", "sandbox upgrade shop --template broken")
		} else {
			live = map[string]string{"one": "two", "two": "one"}[live]
			c.prints("shop has the template "+live, "sandbox upgrade shop --template", live)
		}
		s.Get("/hello").WantBody("hello" + live)
	}
	s.Sh("echo -n kept >/elsewhere")
	c.prints("384 MB", "sandbox upgrade shop --memory-mb 384")
	check()
	equal(t, "what it has", s.Sh("cat /version /data/seed /elsewhere; echo $OWN; stat -c %u /data/seed"), live+"onekeptkept\n1000")

	s.Act("hibernate")
	c.fails("nope", "sandbox upgrade shop --template nope")
	s.WantState("hibernated")
	c.run("sandbox upgrade shop --no-volumes --template", map[string]string{"one": "two", "two": "one"}[live])
	equal(t, "with no volume", s.Sh("ls /data; cat /elsewhere 2>/dev/null || true"), "seed")
}

func upgrades() int {
	if os.Getenv("ROUSE_TEST_APPS") != "" {
		return 20
	}
	return 4
}

func TestDeployWithUpgradeKeepsTheAppsFolder(t *testing.T) {
	c := startCLI(t)
	s := c.mustDeploy(version("a"), "")
	s.Write("/app/data", "written")
	s.Write("/elsewhere", "lost")
	c.run("sandbox create maker")
	c.named("maker").Write("/tool", "new")
	c.run("sandbox save-template maker newer")
	c.fails("--upgrade", "deploy shop --template newer")
	c.mustDeploy(version("b"), "--template newer --upgrade")
	equal(t, "the files", s.Sh("cat /app/data /tool; test ! -e /elsewhere"), "writtennew")
	c.run("rollback shop")
	s.Get("/hello").WantBody("helloa")
}
