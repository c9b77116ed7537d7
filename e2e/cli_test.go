package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

// cli runs `rouse` in a folder of its own. It is given no key, so it has to find the server's.
type cli struct {
	*rig.Up
	t     *testing.T
	dir   string
	env   []string
	stdin string
}

func startCLI(t *testing.T) cli {
	t.Parallel()
	up := rig.StartUp(t)
	return cli{Up: up, t: t, dir: t.TempDir(), env: []string{"ROUSE_URL=http://" + up.Address}}
}

func (c cli) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), isolated.Stretch(2*time.Minute))
	c.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, rig.Path("bin/rouse"), args...)
	cmd.Dir, cmd.Env = c.dir, append([]string{"HOME=" + c.dir}, c.env...)
	return cmd
}

// try splits line at spaces, and adds more as they are.
func (c cli) try(line string, more ...string) (stdout, stderr string, code int) {
	cmd := c.command(append(strings.Fields(line), more...)...)
	var out, errs bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.stdin), &out, &errs
	_ = cmd.Run()
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

func (c cli) run(line string, more ...string) string {
	c.t.Helper()
	stdout, stderr, code := c.try(line, more...)
	if code != 0 {
		c.t.Fatalf("rouse %s %q: exit code %d: %s", line, more, code, stderr)
	}
	return strings.TrimSuffix(stdout, "\n")
}

// prints wants the output to match a regular expression.
func (c cli) prints(pattern, line string, more ...string) {
	c.t.Helper()
	output := c.run(line, more...)
	if !regexp.MustCompile(pattern).MatchString(output) {
		c.t.Fatalf("rouse %s %q: want %q, got:\n%s", line, more, pattern, output)
	}
}

func (c cli) fails(mention, line string, more ...string) (code int) {
	c.t.Helper()
	_, stderr, code := c.try(line, more...)
	if code == 0 || !strings.Contains(stderr, mention) {
		c.t.Fatalf("rouse %s %q: want a failure that mentions %q, got exit code %d: %s", line, more, mention, code, stderr)
	}
	return code
}

func (c cli) decode(into any, line string) {
	c.t.Helper()
	rig.Must(c.t, json.Unmarshal([]byte(c.run(line, "--json")), into))
}

// sh runs a shell line in the folder.
func (c cli) sh(line string) string {
	c.t.Helper()
	return rig.Run(c.t, "sh", "-ec", `cd "$0"; `+line, c.dir)
}

func (c cli) visit(url string) rig.Reply { return c.Do(c.Request("GET", url, nil)) }

func (c cli) named(name string) *rig.Sandbox { return &rig.Sandbox{Client: c.Client, ID: name} }

func TestCLILifecycle(t *testing.T) {
	c := startCLI(t)
	equal(t, "an empty list", c.run("sandbox list --json"), "[]")
	id := c.run("sandbox create Box --memory-mb 128 --ttl 2H -m", "note=\x1b[2J\nfake row")
	c.prints(`^NAME +STATE.*\nBox +running +base +1 +128 MB .* `+id+`$`, "sandbox ls")
	c.prints(`Metadata +note=\\x1b\[2J\\nfake row`, "sandbox get box")
	for _, step := range []string{"pause paused", "resume running", "hibernate hibernated", "wake running", "restart running", "stop stopped"} {
		action, state, _ := strings.Cut(step, " ")
		equal(t, action, c.run("sandbox", action, id), "Box is "+state)
	}
	c.prints(`When idle +delete after 2h\n`, "sandbox lifecycle box")
	c.prints(`Disk limit +900 MB a second\nNetwork limit +800 MB`, "sandbox lifecycle box --disk-mb-per-second 900 --network-mb-per-second 800")
	c.prints(`delete after 1m30s`, "sandbox set-ttl box 90")
	c.prints(`hibernate after 5m`, "sandbox set-persistent box")
	c.prints(`pause after 24h\n(?s:.*)Deadline +in`, "sandbox lifecycle box --idle 1d --idle-action Pause --deadline 1h")
	c.prints(`Persistent +false`, "sandbox set-persistent box No")
	c.prints(`running .* created\n.* paused .* requested`, "sandbox events box")
	var records []rig.Record
	c.decode(&records, "sandbox list --state stopped")
	equal(t, "the record", records[0], c.named("box").Record())
	c.prints(`\nBox +stopped`, "sandbox list --order Newest --search OX")
	equal(t, "a search that finds nothing", c.run("sandbox list --json --search nowhere"), "[]")
	c.prints(`^Box\tstopped\n:4`, "__complete sandbox wake B")
	c.prints(`complete .*-F __start_rouse rouse`, "completion bash")

	c.fails("whole seconds", "sandbox set-ttl box 1.5s")
	c.fails("usage: rouse sandbox get SANDBOX", "sandbox get")
	c.fails("did you mean hibernate", "sandbox hibernat box")
	c.fails("--persistent=false", "sandbox create --persistent false")
	c.fails("disk_gb", "sandbox create --disk-gb 15")
	c.fails("nobody: there is no such sandbox", "sandbox delete nobody box")
	c.named(id).WantState("deleted")
}

func TestCLIExec(t *testing.T) {
	c := startCLI(t)
	c.run("sandbox create box --persistent --idle 1")
	stdout, stderr, code := c.try("sandbox exec -e A=b -w /tmp box", "echo $A $PWD; echo oops >&2; exit 42")
	equal(t, "the outcome", [3]any{stdout, stderr, code}, [3]any{"b /tmp\n", "oops\n", 42})
	equal(t, "arguments", c.run("sandbox exec box -- echo -n", "$A; b"), "$A; b")
	c.prints(`"exit_code":0.*"stdout":"hi\\n"`, "sandbox exec --json box echo hi")
	equal(t, "the code after a timeout", c.fails("ran out of time", "sandbox exec --timeout 1 box sleep 600"), 137)
	equal(t, "the code of our own failure", c.fails("no such sandbox", "sandbox exec nobody true"), 125)
	c.fails("before the sandbox's name", "sandbox exec box -i cat")

	// It is silent for longer than the idle timeout, and passes more than a process keeps.
	c.stdin = string(noise(3 << 20))
	stdout, _, code = c.try("sandbox exec -i box", "sleep 2; cat; exit 3")
	equal(t, "piped bytes come back", stdout == c.stdin && code == 3, true)

	c.run("sandbox lifecycle box --idle 0")
	gone := func() bool { return !strings.Contains(c.named("box").Sh("ps"), "sleep 600") }
	c.sh(c.env[0] + " " + rig.Path("bin/rouse") + " sandbox exec -i box 'yes; sleep 600' | head -1")
	rig.Eventually(t, "the command whose reader has gone is killed", gone)
	for _, flag := range []string{"--stdin=false", "--stdin"} {
		running := rig.Start(t, c.env, rig.Path("bin/rouse"), "sandbox", "exec", flag, "box", "echo begun; sleep 600")
		running.AwaitOutput("begun")
		equal(t, "the code after Ctrl-C", running.Signal(syscall.SIGINT), 130)
		rig.Eventually(t, "the command is gone", gone)
	}
}

// screen is a command on a pseudo-terminal.
type screen struct {
	*os.File
	t   *testing.T
	cmd *exec.Cmd

	mu   sync.Mutex // guards text
	text []byte
}

func (c cli) onTerminal(line string) *screen {
	s := &screen{t: c.t, cmd: c.command(strings.Fields(line)...)}
	var err error
	s.File, err = pty.StartWithSize(s.cmd, &pty.Winsize{Rows: 30, Cols: 100})
	rig.Must(c.t, err)
	c.t.Cleanup(func() {
		if _ = s.Close(); c.t.Failed() {
			c.t.Logf("the screen: %q", s.shown())
		}
	})
	go func() {
		for part := make([]byte, 4096); ; {
			n, err := s.Read(part)
			if err != nil {
				return
			}
			s.mu.Lock()
			s.text = append(s.text, part[:n]...)
			s.mu.Unlock()
		}
	}()
	return s
}

func (s *screen) shown() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(s.text)
}

// press types keys, and waits until the screen has text.
func (s *screen) press(keys, text string) {
	s.t.Helper()
	if keys != "" {
		_, err := io.WriteString(s.File, keys)
		rig.Must(s.t, err)
	}
	rig.Eventually(s.t, "the screen shows "+text, func() bool { return strings.Contains(s.shown(), text) })
}

func (s *screen) exitCode() int {
	_ = s.cmd.Wait()
	return s.cmd.ProcessState.ExitCode()
}

func TestCLIShell(t *testing.T) {
	c := startCLI(t)
	c.run("sandbox create box --persistent")
	c.fails("not a terminal", "sandbox shell box")
	s := c.onTerminal("sandbox shell box")
	s.press("", "# ")
	s.press("kept=memory; stty size\r", "30 100")
	rig.Must(t, pty.Setsize(s.File, &pty.Winsize{Rows: 50, Cols: 132}))
	s.press("until stty size | grep '50 13[2]'; do sleep 0.05; done\r", "50 132")
	s.press(`sh -c 'trap "echo caught $((1 + 1)); exit" INT; echo $((6 * 7))nd; while :; do sleep 0.1; done'`+"\r", "42nd")
	s.press("\x03", "caught 2") // It reaches the command, and does not end the client.
	c.run("sandbox hibernate box")
	s.press("echo $kept-$kept\r", "memory-memory")
	s.press("exit 9\r", "exit 9")
	equal(t, "the exit code", s.exitCode(), 9)

	s = c.onTerminal("sandbox shell box")
	s.press("", "# ")
	c.run("sandbox delete box")
	s.press("", "has gone\r\n") // The terminal is out of raw mode again.
	equal(t, "the exit code", s.exitCode(), 125)
}

func TestCLICopiesFolders(t *testing.T) {
	c := startCLI(t)
	c.run("sandbox create box")
	c.sh(`mkdir -p src/a/b src/empty; head -c 3000000 /dev/urandom >src/a/b/big; echo run >'src/a b&é$(x)'; chmod 750 src/a\ *
		: >src/nothing; ln -s a/b/big src/link; ln -s /etc src/outside; mkfifo src/fifo`)
	s := c.onTerminal("sandbox cp src box:/home")
	s.press("", "[==============================] 3.0 MB of 3.0 MB")
	equal(t, "the exit code", s.exitCode(), 0)
	equal(t, "a word on the FIFO", strings.Contains(s.shown(), "Left out"), true)
	c.named("box").Sh("mkfifo /home/src/fifo")
	c.run("sandbox cp box:/home/src back")
	const describe = `find . ! -type d -printf '%p %m %l\n' | sort; find . -type d | sort`
	equal(t, "the copy", c.sh("cd back; "+describe), c.sh("rm src/fifo; diff -r --no-dereference src back; cd src; "+describe))

	c.run("sandbox cp src/a/. box:/flat")
	c.run("sandbox cp src/link box:new/")
	equal(t, "the places", c.named("box").Sh("cmp /flat/b/big /new/link && echo same"), "same")
	c.run("sandbox cp --exclude b/ --exclude *ink --exclude /a?b* src box:/some")
	c.run("sandbox cp --exclude outside --exclude empty box:/some some")
	equal(t, "what was not excluded", c.sh("cd some; find . | sort | xargs"), c.sh("echo . ./a ./nothing"))
	c.fails("cannot exclude", "sandbox cp --exclude !a src box:/some")
	c.stdin = "piped"
	c.run("sandbox cp - box:/note")
	equal(t, "standard output", c.run("sandbox cp box:/note -"), "piped")
	c.fails("does not exist", "sandbox cp box:/missing src/nothing")
	c.fails("SANDBOX:PATH", "sandbox cp src back")

	// The link that the first copy brought must not lead the second out of its folder.
	elsewhere := t.TempDir()
	c.named("box").Sh("mkdir /trap; ln -s " + elsewhere + " /trap/door")
	c.run("sandbox cp box:/trap .")
	c.named("box").Sh("rm /trap/door; mkdir /trap/door; touch /trap/door/planted")
	c.fails("door", "sandbox cp box:/trap .")
	planted, _ := filepath.Glob(elsewhere + "/*")
	equal(t, "files outside", len(planted), 0)
}

func TestCLIPreviewsAndLogs(t *testing.T) {
	c := startCLI(t)
	c.run("sandbox create box --port 8000 --service", "web=echo started; echo -n hi >/home/index.html; exec httpd -f -p 8000 -h /home")
	url := c.run("sandbox url box")
	c.visit(url).Want(401)
	var link struct{ ID, URL string }
	c.decode(&link, "sandbox share box --ttl 5m")
	c.visit(link.URL).WantBody("hi")
	c.run("sandbox share box --revoke", link.ID)
	rig.Eventually(t, "the link is revoked", func() bool { return c.visit(link.URL).Status == 401 })
	equal(t, "the URL", c.run("sandbox url box 8000 --public"), url)
	rig.Eventually(t, "the port is public", func() bool { return c.visit(url).Status == 200 })
	c.prints(`^http://9000-`, "sandbox url box 9000")
	c.fails("[8000 9000]", "sandbox url box")
	c.prints(`web \| started$`, "sandbox logs box")
	rig.Start(t, c.env, rig.Path("bin/rouse"), "sandbox", "logs", "-f", "--json", "box").AwaitOutput(`"line":"started"`)
	events := rig.Start(t, c.env, rig.Path("bin/rouse"), "sandbox", "events", "-f", "box")
	events.AwaitOutput("running")
	c.run("sandbox rm box")
	equal(t, "the last event", strings.Contains(wantSuccess(t, events), "deleted"), true)
}

func TestCLICopiesKeysAndHosts(t *testing.T) {
	c := startCLI(t)
	c.run("sandbox create box --memory-mb 128")
	c.named("box").Write("/a", "kept")
	snapshot := c.run("sandbox snapshot box first")
	c.prints(snapshot+` +first +true`, "snapshot list")
	for _, id := range []string{c.run("sandbox create --from-snapshot", snapshot), c.run("sandbox fork box")} {
		c.named(id).Read("/a").WantBody("kept")
	}
	c.run("snapshot delete", snapshot)
	forks := strings.Fields(c.run("sandbox fork-tree box 2 -m try=1"))
	c.prints(forks[1], "sandbox list --parent box -m try=1")
	c.prints(forks[1]+" +deleted", "sandbox promote --cleanup-siblings", forks[0])

	tenant := c
	tenant.env = append(tenant.env, "ROUSE_API_KEY="+c.run("key create --workspace other --name ci")+"\r\n")
	equal(t, "another workspace's sandboxes", tenant.run("sandbox list --json"), "[]")
	tenant.fails("operator", "host list")
	var keys, hosts []struct{ ID string }
	c.decode(&keys, "key list")
	c.run("key revoke", keys[0].ID)
	c.decode(&hosts, "host list")
	c.prints(`^\d+ sleepers leave \d+ MB`, "host savings", hosts[0].ID)
	c.prints(" is draining", "host drain", hosts[0].ID)
	c.prints(" is alive", "host undrain", hosts[0].ID)
	c.fails("lost", "host remove", hosts[0].ID)
}

// No other server runs during this test.
func TestCLIFindsTheLocalServer(t *testing.T) {
	c := cli{t: t, dir: t.TempDir()}
	c.fails("sudo rouse up", "sandbox list")
	c.Up = rig.StartUp(t)
	equal(t, "the settings", c.run("env"), "export ROUSE_URL='http://"+c.Address+"'\nexport ROUSE_API_KEY='"+rig.Key+"'")
	c.prints("base", "template list")
	c.prints(`^\[\{.*"name":"base".*\}\]$`, "template list --json")

	program := "/run/rouse-for-all" // The checkout may be closed to others.
	rig.Run(t, "install", rig.Path("bin/rouse"), program)
	defer os.Remove(program)
	asUser := func(uid uint32) string {
		cmd := &exec.Cmd{Path: program, Args: []string{program, "env"}, Dir: "/", Env: []string{"HOME=/"}}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
		output, _ := cmd.CombinedOutput()
		return string(output)
	}
	equal(t, "another user is refused", strings.Contains(asUser(4321), "another user's"), true)

	address := rig.Address()
	second := rig.Start(t, []string{"SUDO_UID=4321"}, rig.Path("bin/rouse"), "up", "--dir", t.TempDir(), "--listen", address)
	second.AwaitOutput("Rouse is running")
	equal(t, "the user who called sudo finds it", strings.Contains(asUser(4321), address), true)
	c.fails("ROUSE_URL", "sandbox list")
	equal(t, "the exit code", second.Signal(syscall.SIGTERM), 0)

	elsewhere := c
	elsewhere.env = []string{"ROUSE_URL=http://" + address}
	elsewhere.fails("set ROUSE_API_KEY", "sandbox list")
	c.Signal(syscall.SIGKILL)
	c.fails("no Rouse runs", "sandbox list")
	c.Start()
}
