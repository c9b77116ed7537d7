package e2e

import (
	"archive/tar"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// program is real software, and shell lines that use it.
type program struct {
	name string
	// cmd is its service, and user runs that and the lines. Without cmd the image's own entry point runs.
	cmd, user string
	// prepare runs once as root, before the service starts.
	prepare string
	// write stores one more thing, and count prints how many are stored.
	write, count string
	// page, if set, is a path on port 3000 that must answer at the first try after each wake.
	page string
}

const sqliteWriter = `
import sqlite3, time
db = sqlite3.connect("/home/app/db", timeout=60)
while True:
    with db:
        db.execute("insert into moves values (1)")
        db.execute("insert into moves values (-1)")
    time.sleep(0.01)`

var programs = []program{
	{
		name: "PostgreSQL", user: "postgres",
		// The first write leaves pgbench running across the hibernation. A torn transaction would change the count.
		write: `psql -qc 'create table if not exists things (); insert into things default values' &&
			{ psql -c 'select from pgbench_history' || pgbench -qi; } >/dev/null 2>&1 && pgbench -n -t 20 && { pgbench -n -c 2 -T 600 >/dev/null 2>&1 & sleep 1; }`,
		count: `psql -Atc 'select (select count(*) from things) + (select sum(abalance) from pgbench_accounts) - (select sum(delta) from pgbench_history)'`,
	},
	{
		name: "MariaDB", user: "mysql", cmd: "exec mariadbd", prepare: "install -d -o mysql /run/mysqld",
		write: `mariadb -e 'create database if not exists d; create table if not exists d.things (n int); insert into d.things values (1)'`,
		count: `mariadb -Ne 'select count(*) from d.things'`,
	},
	{
		name: "Redis", user: "redis", cmd: "exec redis-server --dir /var/lib/redis --save 3600 1 --rdb-key-save-delay 2000",
		// The delay keeps the background save running across the sleep.
		write: `redis-cli -e eval "for i = 1, 1000 do redis.call('set', i, i) end" 0 && redis-cli -e incr things && redis-cli bgsave schedule`,
		count: `redis-cli -e get things`,
	},
	{
		name: "supervisord", user: "root", cmd: "exec supervisord -n -c /etc/supervisor/supervisord.conf", page: "/",
		prepare: `echo 'server { listen 3000; location / { proxy_pass http://127.0.0.1:8000; } }' >/etc/nginx/sites-enabled/default
			printf '[program:nginx]\ncommand=nginx -g "daemon off;"\n[program:web]\ncommand=gunicorn web:app\ndirectory=/home/app\nuser=app\n' >/etc/supervisor/conf.d/site.conf
			printf 'def app(request, start):\n with open("things", "a") as f:\n  f.write("x" * (request["REQUEST_METHOD"] == "POST")); start("200 OK", []); return [b"%%d" %% f.tell()]' >/home/app/web.py`,
		write: `supervisorctl status && curl -sf -X POST localhost:3000`, count: `curl -sf localhost:3000`,
	},
	{
		name: "SQLite", user: "app", cmd: "python3 /writer.py & python3 /writer.py; exit 1",
		prepare: `echo '` + sqliteWriter + `' >/writer.py; su app -c "sqlite3 /home/app/db 'pragma journal_mode = wal; create table moves (n); create table things (n)'"`,
		write:   `test $(grep -la '^python3./writer' /proc/[0-9]*/cmdline | wc -l) = 2 && sqlite3 -cmd '.timeout 30000' ~/db 'insert into things values (1)'`,
		count: `sqlite3 -cmd '.timeout 30000' ~/db "select (select count(*) from things) + (select sum(n) from moves)
			where (select * from pragma_integrity_check) = 'ok'"`,
	},
	{
		name: "Java", user: "app", cmd: "exec java -m jdk.httpserver -b 0.0.0.0 -p 3000 -d /home/app", page: "/",
		write: `echo >>~/things`, count: `curl -sf localhost:3000/things | wc -l`,
	},
	{
		name: "Chromium", user: "app", prepare: `echo '<script>fetch("/ran-" + 6 * 7)</script>' >/home/app/index.html`,
		cmd:   "python3 -m http.server -d /home/app 8000 2>>/home/app/log & exec chromium --headless --no-sandbox --disable-gpu --remote-debugging-port=9222 --user-data-dir=/home/app/profile",
		write: `curl -sf localhost:8000 && curl -sf -X PUT 'localhost:9222/json/new?http://localhost:8000/'`,
		count: `curl -sf localhost:9222/json/version >/dev/null && grep -c 'GET /ran-42' ~/log`,
	},
	{
		name: "sshd", user: "app", cmd: "exec sudo /usr/sbin/sshd -D -e",
		prepare: `mkdir -p /run/sshd; su app -c 'ssh-keygen -q -t ed25519 -N "" -f ~/.ssh/id_ed25519; cp ~/.ssh/*.pub ~/.ssh/authorized_keys; echo StrictHostKeyChecking no >~/.ssh/config'`,
		write:   `ssh -tt localhost 'echo >>things'`, count: `ssh localhost 'wc -l <things'`,
	},
	{
		name: "sudo", user: "app", cmd: "exec busybox httpd -f -p 8000 -h /srv/mirror",
		prepare: `rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] http://127.0.0.1:8000 ./' >/etc/apt/sources.list`,
		write:   `curl -sf localhost:8000/Packages && sudo apt-get update && sudo apt-get install -y --reinstall hello`,
		count:   `hello >/dev/null && grep -c '^Commandline: apt-get install -y --reinstall hello' /var/log/apt/history.log`,
	},
}

func needsDebianImages(t *testing.T) {
	if os.Getenv("ROUSE_TEST_APPS") == "" {
		t.Skip("NOT RUN: this builds an image from Debian's packages; see `make test-apps`")
	}
}

func TestFossilExample(t *testing.T) {
	needsDebianImages(t)
	c := startCLI(t)
	url := rig.Run(t, "sh", "-c", `ROUSE_URL=$0 ROUSE_API_KEY=$1 "$2" "$3" 2>/dev/null`, "http://"+c.Address, c.Key, rig.Path("examples/fossil/run.sh"), rig.Path(".tools/fossil.tar"))
	url = strings.TrimSuffix(strings.TrimSpace(url), "/")
	c.visit(url + "/timeline").Want(200)
	c.run("sandbox exec -u fossil fossil", "echo kept | fossil wiki create Notes -R ~/site.fossil")
	for _, sleep := range sleeps {
		c.run("sandbox", sleep.action, "fossil")
		equal(t, "the wiki has the page", strings.Contains(c.visit(url+"/wiki?name=Notes").Want(200).WantWake(sleep.state).Body, "kept"), true)
	}
	c.prints("password", "sandbox logs fossil")
}

func TestRealSoftwareSleeps(t *testing.T) {
	needsDebianImages(t)
	registry := startRegistry(t)
	up := rig.StartUp(t, "--registry", registry.host)
	t.Run("static", func(t *testing.T) { testStaticProgram(t, up.For(t), registry) })

	pullWith(up.Client, "debian", registry.publish("debian", v1.Config{
		User: "postgres", StopSignal: "SIGINT", Env: []string{"PGHOST=/tmp"}, Entrypoint: []string{"/usr/lib/postgresql/17/bin/postgres"},
		Cmd: []string{"-k", "/tmp", "-c", "config_file=/etc/postgresql/17/main/postgresql.conf", "-c", "external_pid_file=/tmp/pid"},
	}, putFile(t, registry, ".tools/debian-apps.tar")), registryPassword).Want(201)
	for _, p := range programs {
		t.Run(p.name, func(t *testing.T) { p.test(t, up.For(t)) })
	}
}

func putFile(t *testing.T, registry *privateRegistry, path string) v1.Descriptor {
	rootfs, err := os.Open(rig.Path(path))
	rig.Must(t, err)
	t.Cleanup(func() { _ = rootfs.Close() })
	size, err := rootfs.Seek(0, io.SeekEnd)
	rig.Must(t, err)
	return registry.put(types.OCIUncompressedLayer, io.NewSectionReader(rootfs, 0, size))
}

// docker keeps its things in a volume of a container, whose published port is the sandbox's preview.
var docker = program{
	name: "Docker", user: "root", cmd: "exec dockerd", page: "/things",
	write: `{ docker inspect web || { tar -C / -c usr/bin/busybox | docker import - box &&
		docker run -d --name web --restart always -p 3000:80 -v data:/data box busybox httpd -f -h /data; }; } &&
		docker exec web busybox sh -c 'echo >>/data/things'`,
	count: `docker exec web busybox wc -l /data/things | cut -d ' ' -f 1`,
}

// TestDockerImage uses an image that is small enough for a slow Firecracker host.
func TestDockerImage(t *testing.T) {
	needsDebianImages(t)
	registry := startRegistry(t)
	up := rig.StartUp(t, "--registry", registry.host)
	pullWith(up.Client, "debian", registry.publish("docker", v1.Config{}, putFile(t, registry, ".tools/debian-docker.tar")), registryPassword).Want(201)
	sudo := programs[slices.IndexFunc(programs, func(p program) bool { return p.name == "sudo" })]
	t.Run(sudo.name, func(t *testing.T) { sudo.test(t, up.For(t)) })
	t.Run(docker.name, func(t *testing.T) {
		if rig.OnFirecracker {
			docker.test(t, up.For(t))
		} else if result := up.For(t).Create(`"template": "debian"`).Exec(`{"cmd": "dockerd"}`); !strings.Contains(result.Stderr, "Firecracker") {
			t.Errorf("dockerd was not refused by name: %+v", result)
		}
	})
}

func (p program) test(t *testing.T, c *rig.Client) {
	s := c.Create(fmt.Sprintf(`"template": "debian", "persistent": true, "memory_mb": 1024, "entrypoint": %t,
		"ports": [{"port": 3000, "visibility": "public", "ready_path": %q}]`, p.cmd == "", p.page))
	defer s.API("DELETE", "", "")
	var last rig.Result
	run := func(line string) bool {
		last = s.Exec(fmt.Sprintf(`{"user": %q, "cmd": %q}`, p.user, line))
		return last.ExitCode == 0
	}
	defer func() {
		if t.Failed() {
			t.Logf("the last command: %+v\n%s", last, s.API("GET", "/logs?tail=15", "", "Accept", "text/plain").Body)
		}
	}()
	if p.cmd != "" {
		s.Sh("true\n" + p.prepare)
		s.API("PUT", "/services/app", fmt.Sprintf(`{"user": %q, "cmd": %q, "stop_timeout_seconds": 20}`, p.user, p.cmd)).Want(200)
	}
	useAcrossSleeps(t, s, func() { rig.Eventually(t, "it takes a write", func() bool { return run(p.write) }) }, func(want int) {
		if p.page != "" {
			s.Get(p.page).Want(200)
		}
		rig.Eventually(t, fmt.Sprint("it has ", want), func() bool { return run(p.count) && strings.TrimSpace(last.Stdout) == strconv.Itoa(want) })
	})
}

// useAcrossSleeps logs how long each wake takes, up to the end of a read of the program's data.
func useAcrossSleeps(t *testing.T, s *rig.Sandbox, write func(), await func(count int)) {
	for i, sleep := range sleeps[1:] {
		write()
		await(i + 1)
		equal(t, "the state", s.Act(sleep.action).State, sleep.state)
		began := time.Now()
		await(i + 1)
		t.Logf("from %s: %d ms", sleep.state, time.Since(began).Milliseconds())
		record := s.Record()
		equal(t, "how it started: "+record.LastError, record.BootMode == "snapshot", sleep.action == "hibernate")
	}
	write()
	await(3)
}

func testStaticProgram(t *testing.T, c *rig.Client, registry *privateRegistry) {
	layer := tarOf(t, tarEntry{tar.Header{Name: "httpd", Mode: 0o755}, busyboxProgram(t)}, tarEntry{Header: tar.Header{Name: "my site/", Typeflag: tar.TypeDir, Mode: 0o755}})
	config := v1.Config{User: "65534", Entrypoint: []string{"/httpd", "-f", "-p", "3000", "-h", "/my site"}}
	pullWith(c, "static", registry.publish("static", config, registry.putBytes(types.OCIUncompressedLayer, layer)), registryPassword).Want(201)
	s, written := c.Create(`"template": "static", "entrypoint": true, "persistent": true, "ports": [{"port": 3000, "visibility": "public"}]`), ""
	defer s.API("DELETE", "", "")
	useAcrossSleeps(t, s, func() { written += "x"; s.Write("/my site/things", written) }, func(want int) { s.Get("/things").WantBody(strings.Repeat("x", want)) })
}
