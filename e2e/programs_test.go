package e2e

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/rig"
)

const hostSecret = "a secret of the edge and its hosts"

var secrets = []string{"ROUSE_API_KEY=" + rig.Key, "ROUSE_HOST_SECRET=" + hostSecret}

// apart is Redis, an edge and a host daemon as three programs.
type apart struct {
	*rig.Client
	t                       *testing.T
	redisAddress, dir       string
	program, config         string
	hostFlags               []string
	redis, edge, hostDaemon *rig.Process
}

func startApart(t *testing.T, a *apart) *apart {
	a.t, a.dir = t, t.TempDir()
	a.startRedis()
	a.startEdge()
	a.API("GET", "/healthz", "").WantProblem(503, "NO_HOST")
	a.API("POST", "/v1/sandboxes", "").WantProblem(503, "NO_HOST", "rouse-hostd")
	a.startHost("--hibernate-on-exit")
	return a
}

func fromCaddyfile(t *testing.T, hostFlags ...string) *apart {
	return startApart(t, &apart{Client: rig.NewClient(t, rig.Address()), redisAddress: rig.Address(), config: rig.Path("configs/Caddyfile"), hostFlags: hostFlags})
}

func (a *apart) startRedis() { a.redis = rig.StartRedis(a.t, a.redisAddress, a.dir) }

func (a *apart) startEdge() {
	_, port, _ := net.SplitHostPort(a.Address)
	env := append([]string{"ROUSE_PORT=" + port, "ROUSE_REDIS=redis://" + a.redisAddress}, secrets...)
	a.edge = rig.Start(a.t, env, rig.Path(cmp.Or(a.program, "bin/rouse")), "run", "--config", a.config)
	a.edge.AwaitOutput("serving initial configuration")
}

func (a *apart) startHost(flags ...string) {
	a.hostDaemon = rig.Start(a.t, secrets, rig.Path("bin/rouse-hostd"),
		slices.Concat([]string{"--dir", a.dir + "/host", "--control", "http://" + a.Address}, rig.HostFlags(), a.hostFlags, flags)...)
	a.hostDaemon.AwaitOutput("registered")
	a.AwaitHealthy()
}

func (a *apart) sleepAndWake() {
	s := a.CreateApp()
	s.Get("/count").WantBody("1")
	s.Clocks(`"idle_timeout_seconds": 1`)
	s.Await("hibernated")
	s.Get("/count").WantBody("2").WantWake("hibernated")
	body := noise(2 << 20)
	s.Post("/once", string(body)).WantBody(digestOf(body))
	openSocket(a.t, s, "").echo("hello")
}

func TestEdgeFromTheCaddyfileWithAHostOverTCP(t *testing.T) {
	t.Parallel()
	fromCaddyfile(t, "--listen", rig.Address()).sleepAndWake()
}

func TestEdgeFromCaddyJSON(t *testing.T) {
	t.Parallel()
	startApart(t, &apart{Client: rig.NewClient(t, "127.0.0.1:8080"), redisAddress: "127.0.0.1:6379", config: rig.Path("caddy.json")}).sleepAndWake()
}

func TestSandboxesOutliveEachDaemon(t *testing.T) {
	t.Parallel()
	a := fromCaddyfile(t)
	s := a.CreateApp()
	s.Get("/count").WantBody("1")

	download := background(func() rig.Reply { return s.Get("/slow?id=a&ms=3000") })
	rig.Eventually(t, "the request is in the app", func() bool { return seenBy(s)["a"] == 1 })
	endless := background(func() rig.Reply { return s.Get("/slow?id=b&ms=3600000") })
	rig.Eventually(t, "the endless request is in the app", func() bool { return seenBy(s)["b"] == 1 })
	a.hostDaemon.Signal(syscall.SIGKILL)
	held := background(func() rig.Reply { return s.Post("/count", "body") })
	a.startHost()
	held().WantBody("2")
	download().WantBody("done")
	s.Act("pause")
	endless().WantProblem(502, "SANDBOX_INTERRUPTED")
	s.Act("resume")

	equal(t, "the exit code after SIGTERM", a.hostDaemon.Signal(syscall.SIGTERM), 0)
	a.edge.Signal(syscall.SIGKILL)
	a.startEdge()
	a.startHost("--hibernate-on-exit")
	s.Get("/count").WantBody("3")
	equal(t, "the epoch", s.Record().Epoch, 1)
}

func TestRedisOutageSparesWarmRoutesAndClocks(t *testing.T) {
	t.Parallel()
	a := fromCaddyfile(t)
	warm, asleep, brief := a.CreateApp(), a.CreateApp(), a.Create("")
	asleep.Act("hibernate")
	brief.Clocks(`"ttl_seconds": 5`)

	a.redis.Signal(syscall.SIGTERM)
	for began := time.Now(); time.Since(began) < 6*time.Second; time.Sleep(100 * time.Millisecond) {
		warm.Get("/hello").WantBody("hello")
	}
	equal(t, "exec on a warm route", warm.Sh("echo ok"), "ok")
	asleep.Get("/hello").WantProblem(503, "STORE_UNAVAILABLE")
	a.API("GET", "/healthz", "").WantProblem(503, "STORE_UNAVAILABLE")

	a.startRedis()
	back := time.Now()
	a.AwaitHealthy()
	asleep.Get("/hello").WantBody("hello")
	brief.Await("deleted")
	if idle := time.Since(back); idle < 4*time.Second {
		t.Errorf("deleted %v after the outage; its TTL of 5s should have started again", idle)
	}

	_, port, _ := net.SplitHostPort(a.redisAddress)
	rig.Run(t, "redis-cli", "-p", port, "flushall")
	rig.Eventually(t, "the host has restored the record", func() bool { return warm.API("GET", "", "").Status == 200 })
	equal(t, "the epoch", warm.WantState("running").Epoch, 1)
}

func TestLostHostIsNamedAndItsDeletionsWait(t *testing.T) {
	t.Parallel()
	a := fromCaddyfile(t)
	s, doomed := a.CreateApp(), a.CreateApp()
	s.Act("hibernate")
	a.hostDaemon.Signal(syscall.SIGKILL)
	s.Get("/hello").WantProblem(503, "HOST_UNAVAILABLE")
	doomed.API("DELETE", "", "").Want(204)
	rig.Eventually(t, "the lease has run out", func() bool { return strings.Contains(a.API("GET", "/v1/hosts", "").Body, `"state":"lost"`) })
	s.Get("/hello").WantProblem(503, "HOST_LOST")

	a.startHost("--hibernate-on-exit")
	s.Get("/hello").WantBody("hello")
	doomed.Get("/hello").WantProblem(404, "SANDBOX_NOT_FOUND")
	rig.Eventually(t, "the host has carried out the deletion", func() bool { return len(rig.Traces(doomed.ID)) == 0 })
	doomed.WantState("deleted")
}

func TestWarmRequestsMakeNoRedisCall(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp()
	monitor := rig.Start(t, nil, "redis-cli", "-s", up.RedisSocket(), "monitor")
	monitor.AwaitOutput("OK")
	began := time.Now()
	const requests = 1000
	for range requests {
		s.Get("/hello").WantBody("hello")
	}
	rig.Run(t, "redis-cli", "-s", up.RedisSocket(), "echo", "the-end")
	monitor.AwaitOutput("the-end")
	// What is left is the batches of activity, four a second, and a heartbeat.
	allowed, calls := int(time.Since(began)/(250*time.Millisecond))+4, 0
	for line := range strings.Lines(monitor.Output()) {
		if strings.Contains(line, s.ID) && !strings.Contains(line, " lua] ") {
			calls++
		}
	}
	if calls > allowed {
		t.Fatalf("%d requests caused %d Redis calls about the sandbox; batches account for %d", requests, calls, allowed)
	}
}

func TestHostWithTheWrongSecretIsRefused(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	stranger := rig.Start(t, secrets, rig.Path("bin/rouse-hostd"), "--dir", t.TempDir(), "--control", "http://"+up.Address)
	stranger.AwaitOutput("do not have the same host secret")
	equal(t, "registered hosts", strings.Count(up.API("GET", "/v1/hosts", "").Body, `"id"`), 1)
	answer := rig.Run(t, "curl", "--silent", "--unix-socket", rig.RunDir(t, up.Dir+"/host")+"/hostd.sock", "-X", "POST", "http://hostd/v1/ready")
	equal(t, "the host refuses a caller without a token", strings.Contains(answer, "UNAUTHORIZED"), true)
}

func wantFailure(t *testing.T, p *rig.Process, mentions ...string) {
	t.Helper()
	code := p.Wait()
	for _, mention := range mentions {
		if code == 0 || !strings.Contains(p.Output(), mention) {
			t.Errorf("want a failure that mentions %q; got exit code %d and:\n%s", mention, code, p.Output())
		}
	}
}

// The unit tests of caddymodule have each option and each error.
func TestValidateReportsOnACaddyfile(t *testing.T) {
	t.Parallel()
	const form = "{\n\trouse {\n\t\tapi_key k\n\t\thost_secret {env.ROUSE_HOST_SECRET}\n\t\t%s\n\t}\n}\n:8080 {\n\t%s\n}\n"
	path := filepath.Join(t.TempDir(), "Caddyfile")
	rig.Must(t, os.WriteFile(path, fmt.Appendf(nil, form, "hodl 10s", "rouse_api"), 0o600))
	wantFailure(t, rig.Start(t, secrets, rig.Path("bin/rouse"), "validate", "--config", path), "Caddyfile:5", "hodl")
	wantFailure(t, rig.Start(t, nil, rig.Path("bin/rouse"), "validate", "--config", rig.Path("configs/Caddyfile")), "ROUSE_API_KEY")

	windows := filepath.Join(t.TempDir(), "Caddyfile")
	text := "\ufeff" + strings.ReplaceAll(fmt.Sprintf(form, "Domain Preview.Example.COM.", "rouse_preview"), "\n", "\r\n")
	rig.Must(t, os.WriteFile(windows, []byte(text), 0o600))
	equal(t, "the exit code for a file saved on Windows", rig.Start(t, secrets, rig.Path("bin/rouse"), "validate", "--config", windows).Wait(), 0)
}

func TestStartUpProblemsSayWhatToDo(t *testing.T) {
	t.Parallel()
	running := rig.StartUp(t)
	up := func(env []string, flags ...string) *rig.Process {
		return rig.Start(t, env, rig.Path("bin/rouse"), append([]string{"up", "--dir", t.TempDir(), "--listen", rig.Address()}, flags...)...)
	}
	wantFailure(t, up(nil, "--listen", running.Address), "is in use", "--listen")
	wantFailure(t, up(nil, "--dir", running.Dir), "another Rouse", "--dir")
	wantFailure(t, up([]string{"PATH=/nowhere"}), "redis-server", "make run")
	wantFailure(t, up(nil, "--redis", "redis://"+rig.Address()), "--redis", "refused")
	wantFailure(t, up(nil, "--busybox", "/bin/sh"), "busybox-static")
	wantFailure(t, up(nil, "--runsc", "/nowhere/runsc"), "make build")
	wantFailure(t, up(nil, "--runtime", "docker"), "gvisor")
	wantFailure(t, rig.Start(t, secrets, rig.Path("bin/rouse-hostd"), "--dir", t.TempDir(), "--listen", "0.0.0.0:7000"), "loopback")
	running.AwaitHealthy()

	// The checkout may be closed to other users, so the program is passed as an open file.
	program, err := os.Open(rig.Path("bin/rouse"))
	rig.Must(t, err)
	defer program.Close()
	unprivileged := exec.Command("/proc/self/fd/3", "up", "--listen", rig.Address())
	unprivileged.ExtraFiles = []*os.File{program}
	unprivileged.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if out, err := unprivileged.CombinedOutput(); err == nil || !strings.Contains(string(out), "sudo") {
		t.Errorf("without root: %v\n%s", err, out)
	}
}

func TestGeneratedKeyIsPrintedAndKept(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "a folder, with: odd {names}", strings.Repeat("long", 30))
	client := rig.NewClient(t, rig.Address())
	var keys []string
	for range 2 {
		up := rig.Start(t, nil, rig.Path("bin/rouse"), "up", "--dir", dir, "--listen", client.Address)
		up.AwaitOutput("API key")
		keys = append(keys, regexp.MustCompile(`rouse_\w+`).FindString(up.Output()))
		equal(t, "a command's output", client.As(keys[0]).Create("").Sh("echo ok"), "ok")
		equal(t, "the exit code after SIGINT", up.Signal(syscall.SIGINT), 0)
	}
	equal(t, "the second key", keys[1], keys[0])
}
