package e2e

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestSecretsReachTheGuestAndNothingElse(t *testing.T) {
	c := startCLI(t)
	const first, second = "first-value-of-it", "second-value-of-it"
	c.env = append(c.env, "TOKEN="+first)
	c.run("sandbox create shop --persistent --secret TOKEN -e A=1 -e B=2 --service", "app=echo has $TOKEN; echo $TOKEN$A$B | md5sum >>/starts; exec sleep 900")
	s := &rig.Sandbox{Client: c.Client, ID: c.named("shop").Record().ID}
	equal(t, "a command's environment", s.Sh("echo $TOKEN $A $B"), first+" 1 2")
	awaitLog(t, s, "has [secret]")
	c.run("sandbox edit shop --secret TOKEN -e A=1")
	s.Act("hibernate")
	c.run("sandbox edit shop --remove-env B -e A=3 --secret TOKEN=" + second)
	s.WantState("hibernated")
	fork := s.Fork(1)[0]
	for _, box := range []*rig.Sandbox{s, fork} {
		equal(t, "the new environment", box.Sh("echo $TOKEN $A $B"), second+" 3")
		rig.Eventually(t, "the service has started once more", func() bool { return box.Sh("sort -u /starts | wc -l; wc -l </starts") == "2\n2" })
	}
	s.API("PUT", "/services/bad", `{"cmd": "echo $TOKEN; exit 1"}`).Want(200)
	rig.Eventually(t, "the last exit hides it", func() bool { return strings.Contains(s.API("GET", "/services", "").Body, "[secret]") })
	s.Clocks(`"before_sleep": {"cmd": "echo $TOKEN >&2; false"}`)
	s.Snapshot()
	s.Act("stop")
	c.prints(`Secrets +TOKEN`, "sandbox get shop")
	shown := c.run("sandbox list --json") + c.run("sandbox logs shop") + c.run("sandbox events --json") + c.Output()
	equal(t, "a value is shown", strings.Contains(shown, "value-of-it"), false)
	equal(t, "the files with a value", c.sh("grep -rl value-of-it --exclude=disk.img --exclude-dir=memory --exclude-dir=packs "+c.Dir+" || true"), "")

	c.warns("did not have every secret", "sandbox edit shop --remove-secret TOKEN --remove-secret token")
	equal(t, "a removed secret", s.Sh("echo -n $TOKEN"), "")
}

func TestRenameAndMetadata(t *testing.T) {
	c := startCLI(t)
	s, other := c.Create(`"name": "old", "memory_mb": 128, "metadata": {"a": "1", "b": "2"}`), c.Create(`"name": "other", "memory_mb": 128`)
	c.named("old").Write("/who", "first")
	s.API("PATCH", "", `{"name": "OTHER"}`).WantProblem(409, "NAME_TAKEN")
	s.API("PATCH", "", `{"name": "a b"}`).WantProblem(422, "INVALID_REQUEST", "name")
	c.run("sandbox edit old --name New -m a=3 --remove-metadata b")
	other.API("PATCH", "", `{"name": "old"}`).Want(200)
	c.named("new").Read("/who").WantBody("first")
	c.named("old").Read("/who").Want(404)
	for query, want := range map[string]string{"name=new": s.ID, "name=old": other.ID, "name=other": "", "metadata=a=3": s.ID, "metadata=a=1": "", "metadata=b=2": ""} {
		equal(t, query, listed(c.Client, "/v1/sandboxes?"+query), want)
	}
	s.API("DELETE", "", "").Want(204)
	c.Create(`"name": "new", "memory_mb": 128`)
}

func TestPromotedForkTakesOverWithNoFailedRequest(t *testing.T) {
	c := startCLI(t)
	first := c.CreateApp(`"name": "shop", "ports": [{"port": 3000, "visibility": "public", "subdomain": "pr-1"}]`)
	urls := []string{first.URL(3000, "/hello"), c.run("sandbox url shop") + "/hello"}
	var failure atomic.Pointer[rig.Reply]
	stop := keepDoing(t, func() {
		for _, url := range urls {
			if reply := c.visit(url); reply.Status != 200 {
				failure.Store(&reply)
			}
		}
	})
	parent := first
	for round := range 2 {
		forks := parent.Fork(2)
		forks[0].API("PUT", "/services/app", fmt.Sprintf(`{"cmd": "NAME=%d exec /app"}`, round)).Want(200)
		c.run("sandbox promote --take-over", forks[0].ID)
		c.run("sandbox promote --take-over", forks[0].ID)
		c.fails("already taken over", "sandbox promote --take-over", forks[1].ID)
		equal(t, "who has the name", c.named("shop").Record().ID, forks[0].ID)
		equal(t, "the parent's name", parent.WantState("running").Name, "")
		for _, url := range urls {
			c.visit(url).WantBody(fmt.Sprint("hello", round))
		}
		parent = forks[0]
	}
	first.API("DELETE", "", "").Want(204)
	first.Get("/hello").WantBody("hello1")
	if stop(); failure.Load() != nil {
		t.Errorf("a request failed: %v", failure.Load())
	}
}

func TestHomePathsBinaryInputAndSnapshotNames(t *testing.T) {
	c := startCLI(t)
	s := c.Create(`"name": "box", "memory_mb": 128`)
	addUser(s)
	s.API("PUT", "/fs?path=~/x&user=ada", "mine").Want(200)
	s.API("POST", "/fs/move?user=ada", `{"from": "~/x", "to": "~/y"}`).Want(200)
	equal(t, "the file", s.Exec(`{"cmd": "cat y; pwd", "cwd": "~", "user": "ada"}`).Stdout, "mine/home/ada\n")
	equal(t, "the input", s.Exec(`{"cmd": "od -An -tx1", "stdin_base64": "/wA="}`).Stdout, " ff 00\n")

	c.run("sandbox snapshot box Ready")
	equal(t, "the copy's file", c.Create(`"from_snapshot": "ready"`).Sh("cat /home/ada/y"), "mine")
	c.run("sandbox snapshot box ready")
	c.fails("give an ID", "sandbox create --from-snapshot ready")

	c.prints("delete after 1m30s", "sandbox set-ttl box --ttl 90")
	c.prints("Persistent +true", "sandbox set-persistent box --persistent")
	c.prints("Persistent +false", "sandbox set-persistent box --persistent false")
	equal(t, "the forks", len(strings.Fields(c.run("sandbox fork-tree box --count 2"))), 2)
	c.fails("--count", "sandbox fork-tree box")
}

func TestSleeperSaysWhenItExpiresAndCanBeRetained(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	expiresIn := func(s *rig.Sandbox) time.Duration {
		var answer struct {
			ExpiresAt time.Time `json:"expires_at"`
		}
		s.API("POST", "/hibernate", "").Want(200).Decode(&answer)
		return time.Until(answer.ExpiresAt).Round(time.Minute)
	}
	plain, retained := up.Create(`"memory_mb": 128`), up.Create(`"memory_mb": 128, "retention_seconds": 86400`)
	equal(t, "by its TTL", expiresIn(plain), time.Hour)
	equal(t, "by its retention", expiresIn(retained), 24*time.Hour)
	retained.Clocks(`"ttl_seconds": 1`)
	plain.Clocks(`"ttl_seconds": 2`)
	plain.Await("deleted")
	retained.WantState("hibernated")
	retained.Act("resume")
	retained.Await("deleted")
}
