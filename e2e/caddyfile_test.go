package e2e

import (
	"compress/gzip"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// stockEdge is stock Caddy with our module, on a Caddyfile that a test writes.
type stockEdge struct {
	*apart
	tlsAddress string
}

// In a Caddyfile given to write, PORT is the plain port, and DIR the test's folder.
const caddyfileForm = `{
	admin unix/DIR/admin.sock
	https_port %[1]s
	auto_https disable_redirects
	local_certs
	skip_install_trust
	on_demand_tls {
		permission rouse
	}
	rouse {
		redis {$ROUSE_REDIS}
		api_key {env.ROUSE_API_KEY}
		host_secret {env.ROUSE_HOST_SECRET}
		%[2]s
	}
}
http://127.0.0.1:PORT, http://*.localhost:PORT {
	encode gzip
	rouse_preview
	rouse_api
}
%[3]s
`

func startStockEdge(t *testing.T, options, sites string, hostFlags ...string) *stockEdge {
	e := &stockEdge{&apart{Client: rig.NewClient(t, rig.Address()), t: t, redisAddress: rig.Address(), program: ".tools/caddy", hostFlags: hostFlags}, rig.Address()}
	dir, err := os.MkdirTemp("", "caddy") // A socket's path must be short.
	rig.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	e.config = filepath.Join(dir, "Caddyfile")
	e.write(options, sites)
	startApart(t, e.apart)
	return e
}

func portOf(address string) string { return address[strings.LastIndex(address, ":")+1:] }

func (e *stockEdge) write(options, sites string) {
	text := fmt.Sprintf(caddyfileForm, portOf(e.tlsAddress), options, sites)
	text = strings.NewReplacer(":PORT", ":"+portOf(e.Address), "TLSPORT", portOf(e.tlsAddress), "DIR", filepath.Dir(e.config)).Replace(text)
	rig.Must(e.t, os.WriteFile(e.config, []byte(text), 0o600))
}

func (e *stockEdge) reload(options, sites string) {
	e.write(options, sites)
	wantSuccess(e.t, rig.Start(e.t, []string{"ROUSE_REDIS=redis://" + e.redisAddress}, rig.Path(e.program), "reload", "--force", "--config", e.config))
}

func (e *stockEdge) get(host, path string, header ...string) rig.Reply {
	return e.Do(e.Request("GET", "http://"+host+":"+portOf(e.Address)+path, nil, header...))
}

func (e *stockEdge) named(name string) *rig.Sandbox { return &rig.Sandbox{Client: e.Client, ID: name} }

func TestEveryShippedCaddyfileLoads(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	rig.Run(t, "openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=*.preview.test", "-keyout", dir+"/key", "-out", dir+"/cert")
	rig.Run(t, rig.Path("bin/rouse"), "certs", "--ca", dir+"/ca", "edge", dir+"/edge")
	env := append([]string{
		"ROUSE_API_HOST=api.test", "ROUSE_DOMAIN=preview.test", "ROUSE_CERT=" + dir + "/cert", "ROUSE_CERT_KEY=" + dir + "/key",
		"ROUSE_TLS=" + dir + "/edge", "ROUSE_REDIS=redis://" + rig.Address(),
	}, secrets...)
	files := strings.Fields(rig.Run(t, "find", rig.Path("configs"), rig.Path("examples"), "-iname", "*caddyfile*"))
	equal(t, "they are found", len(files) >= 3, true)
	for _, file := range files {
		output := wantSuccess(t, rig.Start(t, env, rig.Path(".tools/caddy"), "validate", "--adapter", "caddyfile", "--config", file))
		equal(t, "a warning in "+output, strings.Contains(output, "not formatted"), false)
	}
}

func TestExampleAppSleeps(t *testing.T) {
	t.Parallel()
	e := &stockEdge{apart: startApart(t, &apart{Client: rig.NewClient(t, rig.Address()), redisAddress: rig.Address(), config: rig.Path("examples/sleeping-app/Caddyfile")})}
	page := e.get("clock.localhost", "/").Want(200).Body
	e.named("clock").Act("hibernate")
	e.get("clock.localhost", "/health").WantBody("")
	e.named("clock").WantState("hibernated")
	e.get("clock.localhost", "/").WantBody(page).WantWake("hibernated")
	equal(t, "the page", strings.HasPrefix(page, "Booted at "), true)
}

func TestDeclaredAppKeepsItsDataThroughChanges(t *testing.T) {
	t.Parallel()
	images := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer images.Close()
	host := strings.TrimPrefix(images.URL, "http://")
	ref, err := name.ParseReference(host + "/site:1")
	rig.Must(t, err)
	rig.Must(t, remote.Write(ref, siteImage(t)))
	sites := func(options string) string {
		return `http://blog.test:PORT {
			rouse_app Blog 8000 {
				service web "echo -n $WORD > word; exec httpd -f -p 8000" /home
				` + options + `
			}
		}
		http://alias.test:PORT {
			rouse_app blog 8000
		}
		http://none.test:PORT {
			rouse_app missing 80
		}
		http://broken.test:PORT {
			rouse_app broken 80 {
				template nope
			}
		}
		http://image.test:PORT {
			rouse_app site 3000 {
				image ` + ref.String() + `
				env A declared` + fmt.Sprint(len(options)) + `
			}
		}`
	}
	e := startStockEdge(t, "", sites("env WORD one\nservice extra \"sleep 900\""), "--registry", host)
	blog := e.named("blog")
	rig.Eventually(t, "it is made with no request", func() bool { return strings.Contains(blog.API("GET", "", "").Body, `"ready":true`) })
	e.get("blog.test", "/word").WantBody("one")
	said := e.get("image.test", "/said").Want(200).Body
	equal(t, "what the image's entry point "+said, strings.HasPrefix(said, "it is declared"), true)
	e.get("none.test", "/").WantProblem(404, "SANDBOX_NOT_FOUND")
	e.get("broken.test", "/").WantProblem(503, "SANDBOX_FAILED", "log")
	id := blog.Record().ID
	e.Do(e.Request("GET", (&rig.Sandbox{Client: e.Client, ID: id}).URL(8000, "/word"), nil)).WantProblem(401, "UNAUTHORIZED")
	blog.Write("/home/data", "kept")

	blog.Act("hibernate")
	e.reload("", sites("env WORD two\nmemory_mb 256\nidle_timeout 1h\nignore user_agent Bot"))
	rig.Eventually(t, "the change is taken", func() bool {
		record := blog.API("GET", "", "").Body
		return strings.Contains(record, `"two"`) && !strings.Contains(record, "extra")
	})
	e.get("blog.test", "/word", "User-Agent", "a bot").WantProblem(503, "SANDBOX_ASLEEP")
	e.get("alias.test", "/word").WantBody("two").WantWake("hibernated")
	rig.Eventually(t, "the entry point has its new environment", func() bool { r := e.get("image.test", "/said"); return r.Status == 200 && r.Body != said })
	e.edge.AwaitOutput("keeps its template and size")

	// Neither taking it out of the file nor an empty Redis makes a second one.
	e.reload("", "")
	rig.Run(t, "redis-cli", "-p", portOf(e.redisAddress), "flushall")
	e.reload("", sites("env WORD three"))
	rig.Eventually(t, "the app is back", func() bool { return e.get("blog.test", "/word").Body == "three" })
	e.get("blog.test", "/data").WantBody("kept")
	equal(t, "the sandbox", listed(e.Client, "/v1/sandboxes?name=blog"), id)

	blog.API("DELETE", "", "").Want(204)
	for _, reply := range together(5, func() rig.Reply { return e.get("blog.test", "/word") }) {
		reply.WantBody("three")
	}
	e.get("alias.test", "/data").Want(404)
}

func TestHandlersComposeWithCaddys(t *testing.T) {
	t.Parallel()
	pages := filepath.Join(t.TempDir(), "pages.html")
	rig.Must(t, os.WriteFile(pages, []byte("\ufeff<p>{{.Kind}} {{.Status}}</p>"), 0o600))
	// The hash is that of the password "pw".
	hash := strings.TrimSpace(rig.Run(t, rig.Path("bin/rouse"), "hash-password", "--plaintext", "pw", "--bcrypt-cost", "4"))
	e := startStockEdge(t, "pages "+pages, `
		http://basic.test:PORT {
			log {
				output file DIR/access.log
			}
			log_append sandbox {http.rouse.sandbox_name}
			log_append woke {http.rouse.woke_from}
			header >X-Sandbox "{http.rouse.sandbox_id} {http.rouse.port} {http.rouse.wake_ms}"
			encode gzip
			basic_auth {
				user `+hash+`
			}
			rouse_app app 3000
			handle_errors 409 {
				respond "{err.status_code} {http.rouse.error_code}"
			}
		}
		http://forward.test:PORT {
			forward_auth 127.0.0.1:PORT {
				uri /
				header_up Host auth.test
				copy_headers Remote-User
			}
			rouse_app app 3000
		}
		http://auth.test:PORT {
			header Remote-User someone
			@wrong not header Password pw
			respond @wrong 403
		}`)
	const authorized = "Basic dXNlcjpwdw=="
	e.get("basic.test", "/", "Authorization", authorized).WantProblem(404, "SANDBOX_NOT_FOUND")
	equal(t, "the operator's page", e.get("basic.test", "/", "Authorization", authorized, "Accept", "text/html").Want(404).Body, "<p>not_found 404</p>")
	s := e.CreateApp(`"name": "app"`)
	s.API("DELETE", "/ports/3000", "").Want(200)
	s.Act("hibernate")
	e.get("basic.test", "/hello").Want(401)
	e.get("forward.test", "/hello").Want(403)
	s.WantState("hibernated")

	reply := e.get("basic.test", "/stream?n=1&size=5000", "Authorization", authorized, "Accept-Encoding", "gzip").Want(200).WantWake("hibernated")
	plain, err := gzip.NewReader(strings.NewReader(reply.Body))
	rig.Must(t, err)
	size, _ := io.Copy(io.Discard, plain)
	equal(t, "the size once unpacked", size, 5000)
	values := strings.Fields(reply.Header.Get("X-Sandbox"))
	equal(t, fmt.Sprint("the placeholders ", values), values[0] == s.ID && values[1] == "3000" && values[2] != "0", true)
	rig.Eventually(t, "the log has the wake", func() bool {
		text, _ := os.ReadFile(filepath.Join(filepath.Dir(e.config), "access.log"))
		return strings.Contains(string(text), `"sandbox":"app"`) && strings.Contains(string(text), `"woke":"hibernated"`)
	})
	equal(t, "forward_auth's header arrives", strings.Contains(e.get("forward.test", "/request", "Password", "pw").Want(200).Body, "someone"), true)

	s.Clocks(`"persistent": false`)
	s.Act("stop")
	equal(t, "the site's own error", e.get("basic.test", "/", "Authorization", authorized).Want(409).Body, "409 SANDBOX_NOT_RUNNING")
	e.get("forward.test", "/", "Password", "pw").WantProblem(409, "SANDBOX_NOT_RUNNING")
}

func TestReloadsCutNoStream(t *testing.T) {
	t.Parallel()
	e := startStockEdge(t, "hold 5m", "")
	s := e.CreateApp(`"ports": [{"port": 3000, "visibility": "public"}, {"port": 4000, "visibility": "public"}]`)
	ws, shell := openSocket(t, s, ""), attach(t, s, startProcess(s, `{"cmd": "cat"}`), 0)
	held := background(func() rig.Reply { return e.Do(e.Request("POST", s.URL(4000, "/echo"), strings.NewReader("held"))) })
	rig.Eventually(t, "the request is held", func() bool { return strings.Contains(s.API("GET", "/lifecycle", "").Body, "POST /echo on port 4000") })

	// With encode on, an event that waited for more would never come: the next is an hour away.
	unpacking := *e.Client
	transport := e.HTTP.Transport.(*http.Transport).Clone()
	transport.DisableCompression, unpacking.HTTP = false, &http.Client{Transport: transport}
	sse := unpacking.OpenEvents(e.Request("GET", s.URL(3000, "/stream?n=2&ms=3600000"), nil))
	equal(t, "the app's first event", sse.Next().Data, "0")
	watch := s.Via(&unpacking).Events("GET", "/fs/watch?path=/tmp", "")
	watch.Want("ready", nil)

	for i := range 10 {
		e.reload(fmt.Sprintf("hold %dm", 5+i/2), "") // Every other one changes Rouse's own settings.
		ws.echo("still")
		shell.input(fmt.Sprintln("line", i))
		shell.await(fmt.Sprint("line ", i))
		s.Write(fmt.Sprint("/tmp/", i), "")
		changesUntil(watch, fmt.Sprint("create /tmp/", i))
	}
	s.API("PUT", "/services/late", `{"cmd": "/app -listen :4000"}`).Want(200)
	held().WantBody("held")
	sse.Close()
	watch.Close()
	rig.Must(t, ws.Close(websocket.StatusNormalClosure, ""))
}

func startTLSEdge(t *testing.T, options ...string) *stockEdge {
	e := startStockEdge(t, "domain https://preview.test:TLSPORT\n"+strings.Join(options, "\n"), `
		*.preview.test {
			rouse_preview
		}
		other.example {
			header Content-Type text/html
			respond "another site"
		}
		api.example {
			rouse_api
		}
		https:// {
			tls {
				on_demand
			}
			rouse_domains
		}
		http://*.preview.test:PORT {
			rouse_preview
		}`)
	e.Domain = "preview.test"
	return e
}

func (e *stockEdge) url(host, path string) string {
	return "https://" + host + ":" + portOf(e.tlsAddress) + path
}

// over returns a client that speaks one version of HTTP over TLS. The certificates are from Caddy's own local authority.
func (e *stockEdge) over(version int) *rig.Client {
	client, config := *e.Client, &tls.Config{InsecureSkipVerify: true}
	client.HTTP = &http.Client{Transport: &http.Transport{
		TLSClientConfig: config, ForceAttemptHTTP2: version == 2, DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, e.tlsAddress)
		},
	}}
	if version == 3 {
		transport := &http3.Transport{TLSClientConfig: config, Dial: func(ctx context.Context, _ string, config *tls.Config, options *quic.Config) (*quic.Conn, error) {
			return quic.DialAddr(ctx, e.tlsAddress, config, options)
		}}
		e.t.Cleanup(func() { _ = transport.Close() })
		client.HTTP.Transport = transport
	}
	return &client
}

func TestEachVersionOfHTTPWakesASandbox(t *testing.T) {
	t.Parallel()
	e := startTLSEdge(t)
	s, body := e.CreateApp(), noise(1<<20)
	for version := 1; version <= 3; version++ {
		s.Act("hibernate")
		c := e.over(version)
		reply := c.Do(c.Request("POST", e.url("3000-"+s.ID+".preview.test", "/once"), strings.NewReader(string(body))))
		equal(t, "the version", reply.WantBody(digestOf(body)).WantWake("hibernated").Version, version)
	}
}

func TestCustomDomains(t *testing.T) {
	t.Parallel()
	e := startTLSEdge(t)
	tenant, _ := e.NewWorkspace("tenant")
	s, other, c := e.CreateApp(`"env": {"NAME": " first"}`), tenant.CreateApp(`"env": {"NAME": " second"}`), e.over(2)
	get := func(host string) rig.Reply { return c.Do(c.Request("GET", e.url(host, "/hello"), nil)) }
	equal(t, "a name that nobody has gets a certificate", get("shop.example.com").Err == nil, false)

	s.Act("hibernate")
	s.API("PUT", "/domains/Shop.Example.COM.", `{"port": 3000}`).WantBody(`{"domains":[{"domain":"shop.example.com","port":3000}]}` + "\n")
	handshake, err := tls.Dial("tcp", e.tlsAddress, &tls.Config{ServerName: "shop.example.com", InsecureSkipVerify: true})
	rig.Must(t, err)
	rig.Must(t, handshake.ConnectionState().PeerCertificates[0].VerifyHostname("shop.example.com"))
	rig.Must(t, handshake.Close())
	s.WantState("hibernated")
	get("SHOP.example.com").WantBody("hello first").WantWake("hibernated")
	s.Fork(1)[0].API("GET", "/domains", "").WantBody(`{"domains":[]}` + "\n")

	other.API("PUT", "/domains/shop.example.com", `{"port": 3000}`).WantProblem(409, "DOMAIN_TAKEN")
	other.API("GET", "/domains", "").WantBody(`{"domains":[]}` + "\n")
	for _, bad := range []string{"3000-" + s.ID + ".preview.test", "127.0.0.1", "*.example.com", "localhost", "é.example.com"} {
		other.API("PUT", "/domains/"+bad, `{"port": 3000}`).WantProblem(422, "INVALID_REQUEST", "domain")
	}
	other.API("PUT", "/domains/a.example.com", `{"port": 1021}`).WantProblem(422, "INVALID_REQUEST", "agent")
	other.API("PUT", "/domains/other.example", `{"port": 3000}`).Want(200)
	get("other.example").WantBody("another site")

	s.API("PUT", "/ports/3000", `{"visibility": "private"}`).Want(200)
	get("shop.example.com").WantProblem(401, "UNAUTHORIZED")
	s.API("DELETE", "/domains/shop.example.com", "").Want(200)
	other.API("PUT", "/domains/shop.example.com", `{"port": 3000}`).Want(200)
	get("shop.example.com").WantBody("hello second")
	other.API("DELETE", "", "").Want(204)
	get("shop.example.com").WantProblem(404, "SANDBOX_NOT_FOUND")
	s.API("PUT", "/domains/shop.example.com", `{"port": 3000}`).Want(200)
}
