package e2e

import (
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// resolveToLoopback serves DNS in which every name is 127.0.0.1, and returns a resolv.conf for it.
func resolveToLoopback(t *testing.T) string {
	const address = "127.0.69.2"
	conn, err := net.ListenPacket("udp", address+":53")
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for buf := make([]byte, 1500); ; {
			n, from, err := conn.ReadFrom(buf)
			if err != nil {
				return
			}
			var message dnsmessage.Message
			if message.Unpack(buf[:n]) != nil || len(message.Questions) != 1 {
				continue
			}
			message.Response, message.RecursionAvailable, message.Additionals = true, true, nil
			if asked := message.Questions[0]; asked.Type == dnsmessage.TypeA {
				message.Answers = []dnsmessage.Resource{{
					Header: dnsmessage.ResourceHeader{Name: asked.Name, Class: asked.Class}, Body: &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}},
				}}
			}
			answer, _ := message.Pack()
			_, _ = conn.WriteTo(answer, from)
		}
	}()
	path := t.TempDir() + "/resolv.conf"
	rig.Must(t, os.WriteFile(path, []byte("nameserver "+address+"\n"), 0o600))
	return path
}

func TestE2BSDKsWorkUnchanged(t *testing.T) {
	t.Parallel()
	dir, domain := t.TempDir(), "preview.test:"+portOf(rig.Address())
	rig.Run(t, "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=preview.test",
		"-addext", "subjectAltName=DNS:*.preview.test", "-addext", "basicConstraints=critical,CA:FALSE", "-keyout", dir+"/key", "-out", dir+"/cert")
	up := rig.StartUp(t, "--domain", "https://"+domain, "--tls-cert", dir+"/cert", "--tls-key", dir+"/key", "--memory-mb", "16384")
	addCodeInterpreter(t, up)
	resolver := resolveToLoopback(t)

	common := []string{"E2B_API_KEY=" + rig.Key, "SSL_CERT_FILE=" + dir + "/cert", "NODE_EXTRA_CA_CERTS=" + dir + "/cert"}
	byURLs, byDomain := []string{"E2B_API_URL=http://" + up.Address, "E2B_SANDBOX_URL=http://" + up.Address}, []string{"E2B_DOMAIN=" + domain}
	python := []string{rig.Path(".tools/e2b-python/bin/python"), rig.Path("e2e/clients/e2b/calls.py")}
	node := []string{rig.Path("e2e/clients/e2b/node_modules/.bin/node"), rig.Path("e2e/clients/e2b/calls.js")}
	for name, client := range map[string]struct{ env, command []string }{
		"Python by URLs":         {byURLs, slices.Concat(python, []string{"sync"})},
		"async Python by domain": {byDomain, slices.Concat(python, []string{"async"})},
		"JavaScript by URLs":     {byURLs, node},
		"JavaScript by domain":   {byDomain, node},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			withResolver := []string{"--mount", "sh", "-c", `mount --bind "$0" /etc/resolv.conf && exec "$@"`, resolver}
			output := wantSuccess(t, rig.Start(t, slices.Concat(common, client.env), "unshare", slices.Concat(withResolver, client.command)...))
			equal(t, "it printed its last line in "+output, strings.HasSuffix(output, "all calls worked\n"), true)
		})
	}
}

type e2bSandbox struct{ SandboxID, EnvdAccessToken, TrafficAccessToken string }

func TestE2BCallsKeepToWorkspacesTokensAndQuotas(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	control := func(key, method, path, body string, header ...string) rig.Reply {
		return up.Do(up.Request(method, "http://"+up.Address+path, strings.NewReader(body), append(header, "X-API-Key", key)...))
	}
	mentions := func(reply rig.Reply, text string) {
		t.Helper()
		equal(t, reply.Body+" mentions "+text, strings.Contains(reply.Body, text), true)
	}
	mentions(control(rig.Key, "POST", "/v2/sandboxes", `{"templateID": "base"}`).Want(404), "configs/code-interpreter.sh")
	mentions(control(rig.Key, "POST", "/v3/templates", `{}`).Want(501), "no template builder")

	// A sandbox of Rouse's own API is one of E2B's too, and connecting gives it no limit that would delete it.
	s := up.Create(`"memory_mb": 128, "persistent": true`)
	var first, second e2bSandbox
	control(rig.Key, "POST", "/v2/sandboxes/"+s.ID+"/connect", `{"timeout": 1}`).Want(200).Decode(&first)
	mentions(s.API("GET", "/lifecycle", ""), `"run_limit_seconds":0`)
	s.API("POST", "/snapshots", `{"name": "small"}`).Want(201)
	const again = `{"templateID": "small", "network": {"denyOut": ["0.0.0.0/0"], "allowOut": ["203.0.113.7"]}}`
	made := control(rig.Key, "POST", "/v2/sandboxes", again, "Idempotency-Key", "k").Want(201)
	made.Decode(&second)
	mentions(control(rig.Key, "POST", "/v2/sandboxes", again, "Idempotency-Key", "k").Want(201), second.SandboxID)
	mentions(up.API("GET", "/v1/sandboxes/"+second.SandboxID, ""), `"egress":{"allow":["203.0.113.7/32"]}`)

	read := func(token string) rig.Reply {
		return up.Do(up.Request("GET", "http://"+up.Address+"/files?path=/tmp/f&username=root", nil, "E2b-Sandbox-Id", s.ID, "X-Access-Token", token))
	}
	s.Write("/tmp/f", "secret")
	s.Act("hibernate")
	read("").Want(401)
	read(first.TrafficAccessToken).Want(401)
	read(second.EnvdAccessToken).Want(502)
	read(strings.Replace(second.EnvdAccessToken, second.SandboxID, s.ID, 1)).Want(401)
	up.Do(up.Request("GET", "http://"+up.Address+"/contexts", nil, "E2b-Sandbox-Id", s.ID, "E2B-Traffic-Access-Token", second.TrafficAccessToken)).Want(401)
	control(first.EnvdAccessToken, "DELETE", "/sandboxes/"+s.ID, "").Want(403)
	s.WantState("hibernated")
	read(first.EnvdAccessToken).WantBody("secret")
	s.API("DELETE", "/preview-token", "").Want(204)
	mentions(read(first.EnvdAccessToken).Want(401), "revoked")

	other, _ := up.NewWorkspace("other")
	control(other.Key, "GET", "/sandboxes/"+s.ID, "").Want(404)
	control(other.Key, "GET", "/v2/sandboxes", "").WantBody("[]\n")
	up.API("PUT", "/v1/quotas/default", `{"sandboxes": 2}`).Want(200)
	equal(t, "Should-Retry", control(rig.Key, "POST", "/v2/sandboxes", again).Want(429).Header.Get("Should-Retry"), "false")
}
