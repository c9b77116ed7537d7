package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// debianClients runs the programs of Debian's image on this machine.
type debianClients struct {
	tcpUp
	t    *testing.T
	root string
}

func (c debianClients) command(line string) *exec.Cmd {
	cmd := exec.CommandContext(c.t.Context(), "unshare", "--mount", "sh", "-ec", `mount --rbind /dev "$0/dev"; mount --rbind /proc "$0/proc"; exec chroot "$0" sh -ec "$1"`, c.root, line)
	cmd.Env = []string{"PATH=/usr/bin:/usr/sbin", "HOME=/root", "ROUSE_URL=http://" + c.Address, "ROUSE_API_KEY=" + c.Key}
	return cmd
}

// wakes has a shell line find the sandbox hibernated, and wants it to print want at its first try.
func (c debianClients) wakes(s *rig.Sandbox, want, format string, args ...any) {
	c.t.Helper()
	s.Act("hibernate")
	out, err := c.command(fmt.Sprintf(format, args...)).CombinedOutput()
	equal(c.t, fmt.Sprint(format, ", with the error ", err), strings.TrimSpace(string(out)), want)
}

// serve starts a server, and returns once a shell line in its sandbox succeeds.
func (c debianClients) serve(prepare, user, cmd, check string) *rig.Sandbox {
	s := c.Create(`"template": "debian", "persistent": true, "memory_mb": 1024`)
	s.Sh(prepare)
	s.API("PUT", "/services/app", fmt.Sprintf(`{"user": %q, "cmd": %q}`, user, cmd)).Want(200)
	rig.Eventually(c.t, "the server is up", func() bool { return s.Exec(rig.JSON("cmd", check)).ExitCode == 0 })
	return s
}

func TestRealSoftwareClientsWakeTheirServers(t *testing.T) {
	needsDebianImages(t)
	registry := startRegistry(t)
	c := debianClients{startTCP(t, "--registry", registry.host), t, t.TempDir()}
	pullWith(c.Client, "debian", registry.publish("debian", v1.Config{}, putFile(t, registry, ".tools/debian-apps.tar")), registryPassword).Want(201)
	rig.Run(t, "sh", "-ec", `tar -xf "$1" -C "$0"; cp "$2" "$0/usr/bin"; cp "$3" "$0/cert"`, c.root, rig.Path(".tools/debian-apps.tar"), rig.Path("bin/rouse"), c.cert)
	for name, test := range map[string]func(debianClients){"psql": testPsql, "mariadb": testMariaDB, "redis-cli": testRedisCLI, "ssh and git": testSSH} {
		t.Run(name, func(t *testing.T) { c := c; c.t = t; test(c) })
	}
}

func testPsql(c debianClients) {
	const config = "/etc/postgresql/17/main"
	s := c.serve("echo 'host all all all trust' >"+config+"/pg_hba.conf; echo 'local all all trust' >>"+config+"/pg_hba.conf", "postgres",
		"exec /usr/lib/postgresql/17/bin/postgres -k /tmp -h '*' -c external_pid_file=/tmp/pid -c config_file="+config+"/postgresql.conf",
		"psql -h /tmp -U postgres -c 'create table things (n int)'")
	byName, byPort := openPort(s, 5432, ""), openPort(s, 5432, anyEdgePort)
	psql := func(to *url.URL, options string) string {
		return fmt.Sprintf("psql -qAt 'host=%s hostaddr=127.0.0.1 port=%s user=postgres %s'", to.Hostname(), to.Port(), options)
	}
	sessions := []string{
		psql(byPort, "sslmode=disable"), psql(byPort, "sslmode=require"), psql(byName, "sslmode=require"),
		psql(byName, "sslmode=verify-full sslrootcert=/cert sslnegotiation=direct"), psql(forward(c.t, c.Client, s, 5432), ""),
	}
	for _, session := range sessions {
		c.wakes(s, "42", "%s -c 'select 42'", session)
	}
	refusal, _ := c.command(psql(byName, "sslmode=disable")).CombinedOutput()
	equal(c.t, "the cause in "+string(refusal), strings.Contains(string(refusal), "connect with sslmode=require"), true)

	s.Clocks(`"idle_timeout_seconds": 2`)
	for n, session := range sessions[:3] {
		cmd := c.command(session + " 2>&1")
		input, output := got(cmd.StdinPipe()), bufio.NewReader(got(cmd.StdoutPipe()))
		rig.Must(c.t, cmd.Start())
		ask := func(sql, want string) {
			c.t.Helper()
			got(io.WriteString(input, sql+"\n"))
			equal(c.t, sql, got(output.ReadString('\n')), want+"\n")
		}
		ask("begin; insert into things values (1) returning n;", "1")
		s.Await("hibernated")
		ask("select 'slept' from pg_sleep(10);", "slept")
		s.Await("hibernated")
		ask("commit; select 'done';", "done")
		rig.Must(c.t, input.Close())
		rig.Must(c.t, cmd.Wait())
		c.wakes(s, fmt.Sprint(n+1), "%s -c 'select count(*) from things'", session)
	}
}

func testMariaDB(c debianClients) {
	s := c.serve("install -d -o mysql /run/mysqld", "mysql", "exec mariadbd --bind-address=0.0.0.0 --skip-name-resolve",
		`mariadb -e "create user app identified by 'word'"`)
	c.wakes(s, "42", "mariadb -h 127.0.0.1 -P %s -u app -pword -Ne 'select 42'", openPort(s, 3306, anyEdgePort).Port())
}

func testRedisCLI(c debianClients) {
	s := c.serve("true", "redis", "exec redis-server --dir /var/lib/redis --requirepass word", "redis-cli -a word -e set answer 42")
	byName, byPort := openPort(s, 6379, ""), openPort(s, 6379, anyEdgePort)
	c.wakes(s, "42", "REDISCLI_AUTH=word redis-cli -p %s get answer", byPort.Port())
	c.wakes(s, "42", "REDISCLI_AUTH=word redis-cli -p %s --tls --cacert /cert --sni %s get answer", byName.Port(), byName.Hostname())
}

func testSSH(c debianClients) {
	key := got(c.command(`ssh-keygen -q -t ed25519 -N "" -f ~/.ssh/id_ed25519; printf 'StrictHostKeyChecking no\nLogLevel error\n' >~/.ssh/config; cat ~/.ssh/*.pub`).Output())
	s := c.serve(fmt.Sprintf(`mkdir -p /run/sshd; cd /home/app; su app -c 'mkdir .ssh; echo "%s" >.ssh/authorized_keys; git init -q site; cd site; echo 42 >answer; git add .
		git -c user.name=app -c user.email=app@example.com commit -qm first'`, key), "root", "exec /usr/sbin/sshd -D -e", "busybox nc -w 1 localhost 22 </dev/null")
	port := openPort(s, 22, anyEdgePort).Port()
	c.wakes(s, "app", "ssh -p %s app@127.0.0.1 whoami", port)
	c.wakes(s, "app", "ssh -o ProxyCommand='rouse sandbox forward %%h 22' app@%s whoami", s.ID)
	c.wakes(s, "42", "git clone -q ssh://app@127.0.0.1:%s/home/app/site /copy; cat /copy/answer", port)
}
