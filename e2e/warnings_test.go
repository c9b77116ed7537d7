package e2e

import (
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func wantWarning(t *testing.T, reply rig.Reply, mention string) {
	t.Helper()
	if got := reply.Header.Get("Rouse-Warning"); reply.Status/100 != 2 || !strings.Contains(got, mention) || (got == "") != (mention == "") {
		t.Fatalf("want a success with a warning of %q; got %q with %v", mention, got, reply)
	}
}

// warns wants a success with a warning.
func (c cli) warns(mention, line string, more ...string) (stderr string) {
	c.t.Helper()
	_, stderr, code := c.try(line, more...)
	if code != 0 || !strings.Contains(stderr, "Warning: ") || !strings.Contains(stderr, mention) {
		c.t.Fatalf("rouse %s %q: want a warning that mentions %q, got exit code %d: %s", line, more, mention, code, stderr)
	}
	return stderr
}

func TestCLIClaimsOnlyWhatItDid(t *testing.T) {
	c := startCLI(t)
	c.run("sandbox create site --persistent --memory-mb 128 --public 80 --port 81")
	c.run("sandbox create other --memory-mb 128")
	c.warns("no effect", "sandbox set-ttl site 1h")
	equal(t, "a promise of expiry", strings.Contains(c.warns("is public", "sandbox share site 80"), "It expires"), false)
	var link previewToken
	c.decode(&link, "sandbox share site 81")
	c.fails("has no link", "sandbox share other --revoke", link.ID)
	for _, at := range []int{5, 15, 20, len(link.ID) - 1} {
		typo := link.ID[:at] + map[bool]string{true: "b", false: "a"}[link.ID[at] == 'a'] + link.ID[at+1:]
		c.fails("has no link", "sandbox share site --revoke", typo)
	}
	c.run("sandbox share site --revoke", strings.ToUpper(link.ID))
	c.visit(link.URL).Want(401)

	c.prints(`"refuse_loopback":true`, "sandbox url site 81 --json --refuse-loopback")
	c.prints(`"refuse_loopback":true.*"public"`, "sandbox url site 81 --json --public")

	c.sh("mkdir app")
	c.API("PUT", "/v1/templates/mine", string(rootfsWith(t, "version", "1"))).Want(201)
	c.run("deploy app -t mine --port 80 --cmd", "httpd -f -p 80")
	c.API("PUT", "/v1/templates/mine", string(rootfsWith(t, "version", "2"))).Want(201)
	c.warns("the template mine has changed", "deploy app -t mine")
}
