package e2e

import (
	"strconv"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestDeployUpdatesASleepingApp(t *testing.T) {
	c := startCLI(t)
	c.sh(`mkdir -p 'My Site'/.git 'My Site'/old 'My Site'/mixed; cd 'My Site'; echo -n one >index.html; touch .git/HEAD .env old/page mixed/page
		echo -n seed | tee data retired; ln -s index.html turns; printf '\357\273\277.env\r# secrets\r\n' >.rouseignore`)
	const serve = "echo -n $WORD >>/app/starts; exec httpd -f -p $PORT"
	c.fails("--cmd and --port", "deploy", "My Site")
	url := c.run("deploy --port 8000 --idle 1 -e WORD=a --cmd", serve, "My Site")
	c.visit(url).WantBody("one")
	site := c.named("my-site")
	site.Sh("cd /app; echo -n written | tee data retired mixed/upload")
	site.Await("hibernated")

	c.sh(`cd 'My Site'; echo -n two >index.html; rm -r old mixed retired turns; echo -n file >turns`)
	c.prints(`"url":"`+url+`".*"created":false,"sent":2,"removed":2`, "deploy --json --build", "cp index.html built", "My Site")
	for path, want := range map[string]string{"/": "two", "/built": "two", "/turns": "file", "/starts": "aa", "/data": "written", "/retired": "written", "/mixed/upload": "written"} {
		c.visit(url + path).WantBody(want)
	}
	equal(t, "the files", strings.Fields(site.Sh("cd /app; echo $(ls -A) | tr ' ' ,"))[0], "built,data,index.html,mixed,retired,starts,turns")

	c.sh(`cd 'My Site'; echo -n local | tee data starts`)
	c.fails(`["data" "starts"]`, "deploy", "My Site")
	site.Read("/app/data").WantBody("written")
	c.fails("exit code 1", "deploy --force --private --port 9000 --build false", "My Site")
	site.Read("/app/data").WantBody("written")
	rig.Eventually(t, "the old port is private", func() bool { return c.visit(url).Status == 401 })
	site.Write("/app/index.html", "edited")
	c.prints(`"private":true,"port":9000`, "deploy --json --all --port 9000", "My Site")
	site.Read("/app/index.html").WantBody("two")
	site.Read("/app/data").WantBody("local")
}

func TestDeploySaysWhatIsWrong(t *testing.T) {
	c := startCLI(t)
	c.sh("mkdir app; touch app/index.html")
	c.fails("no such file", "deploy missing --cmd true --port 80")
	c.fails("nosuchserver: not found", "deploy app --cmd nosuchserver --port 80")
	c.fails("exit code 3", "deploy app --build", "exit 3")
	c.run("deploy app --cmd", "httpd -f -p 80")
	wait := 0
	rig.Eventually(t, "it names the port that listens", func() bool {
		wait++
		_, stderr, _ := c.try("deploy app --port 81 --wait", strconv.Itoa(wait))
		return strings.Contains(stderr, "listens on port 80, and not on 81")
	})
	c.sh("mkdir -p other/app")
	c.fails("give --name app", "deploy other/app")
	c.fails("cannot change", "deploy app --memory-mb 256")
	c.run("sandbox create mine")
	c.fails("not made by a deploy", "deploy app --name mine --cmd true --port 80")
	c.sh(`printf '\377\376.\0e\0n\0v\0' >app/.rouseignore`)
	c.fails(".rouseignore: it is not UTF-8", "deploy app")
}

func TestDeployKeepsSecretsBack(t *testing.T) {
	c := startCLI(t)
	c.sh("mkdir app; echo -n key >app/.env; touch app/.env.example")
	equal(t, "an example is named", strings.Contains(c.warns(`[".env"]`, "deploy app --port 80 --cmd", "httpd -f -p 80"), "example"), false)
	c.sh("echo .env >app/.dockerignore")
	c.visit(c.run("deploy app") + "/.env").Want(404)
}
