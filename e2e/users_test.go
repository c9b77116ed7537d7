package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// addUser gives a sandbox the user ada, who is also in the group staff.
func addUser(s *rig.Sandbox) {
	s.Sh(`echo ada:x:1000:1001::/home/ada:/bin/sh >>/etc/passwd; printf 'ada:x:1001:\nstaff:x:50:bob,ada\n' >>/etc/group
		mkdir /home/ada; chown ada:ada /home/ada; echo secret >/root/secret`)
}

func shAs(s *rig.Sandbox, user, line string) string {
	result := s.Exec(fmt.Sprintf(`{"user": %q, "cmd": %q}`, user, line))
	return strings.TrimSpace(result.Stdout + result.Stderr)
}

func TestCommandsServicesAndHooksRunAsAUser(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).Create(`"persistent": true, "memory_mb": 128`)
	addUser(s)
	for user, want := range map[string]string{
		"": "0 0 /root", "ada": "1000 1001 50 /home/ada ada", "1000": "1000 1001 50 /home/ada ada", "ada:staff": "1000 50 /home/ada ada", "77": "77 0 /", "77:88": "77 88 /",
	} {
		equal(t, "who "+user+" is", shAs(s, user, "echo $(id -u) $(id -G) $HOME $USER >/dev/stdout"), want)
	}
	for user, mention := range map[string]string{"bob": "/etc/passwd", "ada:wheel": "/etc/group", "a:b:c": "a name or a UID", "4294967295": "/etc/passwd"} {
		s.API("POST", "/exec", `{"cmd": "true", "user": "`+user+`"}`).WantProblem(422, "INVALID_REQUEST", mention)
	}
	equal(t, "a user can read the agent's secret", strings.Contains(shAs(s, "ada", "cat /proc/cmdline /proc/1/environ; dmesg"), "ROUSE_AGENT"), false)

	s.API("POST", "/processes", `{"user": "ada", "pty": {"cols": 80, "rows": 24}, "cmd": "stat -L -c %U /dev/stdin >~/terminal"}`).Want(201)
	s.API("PUT", "/services/app", `{"user": "ada", "cmd": "id -un >~/service; echo logged >/dev/stderr; sleep 999"}`).Want(200)
	s.Clocks(`"after_wake": {"user": "ada", "cmd": "id -un >~/hook"}`)
	s.Act("hibernate")
	rig.Eventually(t, "each has run as the user", func() bool { return s.Sh("cd /home/ada; echo $(cat terminal service hook)") == "ada ada ada" })
	rig.Eventually(t, "the service has written to /dev/stderr", func() bool { return strings.Contains(s.API("GET", "/logs", "").Body, `"logged"`) })
}

func TestFileCallsRunAsAUser(t *testing.T) {
	c := startCLI(t)
	s := c.Create(`"name": "box", "memory_mb": 128`)
	addUser(s)
	s.API("PUT", "/fs?user=ada&path=/home/ada/new/file", "x").Want(200)
	s.API("POST", "/fs/dir?user=ada:staff&path=/home/ada/folder", "").Want(200)
	s.API("POST", "/fs/move?user=ada", `{"from": "/home/ada/new/file", "to": "/home/ada/moved/file"}`).Want(200)
	c.sh("mkdir copy; echo x >copy/file; ln -s file copy/link")
	c.run("sandbox cp --user ada copy box:/home/ada")
	equal(t, "the owners", s.Sh("cd /home/ada; echo $(stat -c %U:%G new moved moved/file copy/file copy/link folder)"), strings.Repeat("ada:ada ", 5)+"ada:staff")
	for _, call := range []string{"GET /fs", "PUT /fs", "DELETE /fs", "GET /fs/stat", "GET /fs/dir", "POST /fs/dir", "GET /fs/watch"} {
		method, route, _ := strings.Cut(call, " ")
		s.API(method, route+"?user=ada&path=/root/secret", "").WantProblem(422, "INVALID_REQUEST", "permission denied")
		s.Read("/root/secret").WantBody("secret\n") // The agent is root again.
	}
	equal(t, "exec --user", c.run("sandbox exec -u ada box id -un"), "ada")
}

func TestSetuidWorksInTheGuestAlone(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.Create(`"persistent": true, "memory_mb": 128`)
	addUser(s)
	s.Sh("mkdir /suid; cp /bin/busybox /suid/su; chmod 4755 /suid/su; sed -i s/^root:x:/root::/ /etc/passwd")
	for _, action := range []string{"hibernate", "stop"} {
		equal(t, "su before "+action, shAs(s, "ada", "/suid/su -c 'cat /root/secret'"), "secret")
		s.Act(action)
	}
	s.Act("resume")
	mounts, err := os.ReadFile("/proc/self/mounts")
	rig.Must(t, err)
	for line := range strings.Lines(string(mounts)) {
		if strings.Contains(line, s.ID) && (strings.Contains(line, " overlay ") || strings.Contains(line, "/dev/loop")) && !rig.OnFirecracker && !strings.Contains(line, "nosuid") {
			t.Errorf("on the host: %s", line)
		}
	}
}

func TestShellKeepsTheImagesPath(t *testing.T) {
	c := startCLI(t)
	s := c.Create(`"name": "box", "env": {"PATH": "/opt/venv/bin:/bin"}`)
	addUser(s)
	s.Sh(`mkdir -p /opt/venv/bin; printf '#!/bin/sh\necho tool for $(id -un) in $PLACE' >/opt/venv/bin/tool; chmod 755 /opt/venv/bin/tool
		echo 'export PATH=/bin PLACE=profile' >/etc/profile`)
	terminal := c.onTerminal("sandbox shell -u ada box")
	terminal.press("", "$ ")
	terminal.press("tool; exit\r", "tool for ada in profile")
	equal(t, "the exit code", terminal.exitCode(), 0)
}

func TestSocketCanBeHardLinked(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).Create(`"persistent": true, "memory_mb": 128, "services": [{"name": "log", "cmd": "ln -s /run/first /dev/log; exec syslogd -n -O /messages"}]`)
	rig.Eventually(t, "syslogd listens", func() bool { return s.Exec(`{"cmd": "test -S /run/first"}`).ExitCode == 0 })
	s.Sh("ln /run/first /run/second && rm /run/first && ln -sf /run/second /dev/log")
	s.Act("hibernate")
	s.Sh("logger through the link")
	rig.Eventually(t, "the message arrives", func() bool { return strings.Contains(s.Sh("cat /messages"), "through the link") })
}
