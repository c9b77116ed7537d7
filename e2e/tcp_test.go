package e2e

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

// tcpUp is `rouse up` with every way in for TCP, and HTTPS for the domain preview.test.
type tcpUp struct {
	*rig.Up
	// shared is the address for TLS server names, https that of previews, and cert the file of their certificate.
	shared, https, cert string
}

func startTCP(t *testing.T, flags ...string) tcpUp {
	dir := t.TempDir()
	up := tcpUp{shared: rig.Address(), https: rig.Address(), cert: dir + "/cert"}
	rig.Run(t, "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=preview.test",
		"-addext", "subjectAltName=DNS:*.preview.test", "-keyout", dir+"/key", "-out", up.cert)
	ports, _ := rig.PortRange(6)
	up.Up = rig.StartUp(t, append(flags, "--domain", "https://preview.test:"+portOf(up.https), "--tls-cert", up.cert, "--tls-key", dir+"/key", "--tcp-listen", up.shared, "--edge-ports", ports)...)
	up.Domain = "preview.test"
	return up
}

// openPort makes a port a public tcp port, and returns its URL.
func openPort(s *rig.Sandbox, port int, fields string) *url.URL {
	var answer struct {
		Ports []struct {
			Port int
			URL  string
		}
	}
	s.API("PUT", fmt.Sprint("/ports/", port), `{"protocol": "tcp", "visibility": "public"`+fields+`}`).Want(200).Decode(&answer)
	for _, listed := range answer.Ports {
		if listed.Port == port {
			return got(url.Parse(listed.URL))
		}
	}
	return nil
}

const anyEdgePort = `, "edge_port": -1`

// line is a TCP connection to guestapp.
type line struct {
	net.Conn
	t      *testing.T
	reader *bufio.Reader
}

// dial connects to a tcp port's URL, on loopback whatever its host.
func dial(t *testing.T, to *url.URL) *line {
	t.Helper()
	conn, err := net.Dial("tcp", "127.0.0.1:"+to.Port())
	rig.Must(t, err)
	if to.Scheme == "tls" {
		conn = tls.Client(conn, &tls.Config{ServerName: to.Hostname(), InsecureSkipVerify: true})
	}
	t.Cleanup(func() { _ = conn.Close() })
	rig.Must(t, conn.SetDeadline(time.Now().Add(isolated.Stretch(2*time.Minute))))
	return &line{conn, t, bufio.NewReader(conn)}
}

func (l *line) Read(p []byte) (int, error) { return l.reader.Read(p) }

func (l *line) want(text string) *line {
	l.t.Helper()
	answer, err := l.reader.ReadString('\n')
	equal(l.t, fmt.Sprint("the answer, with the error ", err), answer, text+"\n")
	return l
}

func (l *line) say(text string) *line {
	l.t.Helper()
	_, err := fmt.Fprintln(l, text)
	rig.Must(l.t, err)
	return l
}

func (l *line) endInput() *line {
	l.t.Helper()
	rig.Must(l.t, l.Conn.(interface{ CloseWrite() error }).CloseWrite())
	return l
}

// wantEnd fails if the connection gives another byte, or stays open.
func (l *line) wantEnd() {
	l.t.Helper()
	rest, err := io.ReadAll(l)
	if len(rest) > 0 || strings.Contains(fmt.Sprint(err), "timeout") {
		l.t.Fatalf("the connection did not end: %q, %v", rest, err)
	}
}

// forward runs `rouse sandbox forward`, and returns where it listens.
func forward(t *testing.T, c *rig.Client, s *rig.Sandbox, port int) *url.URL {
	address := rig.Address()
	rig.Start(t, []string{"ROUSE_URL=http://" + c.Address, "ROUSE_API_KEY=" + c.Key}, rig.Path("bin/rouse"),
		"sandbox", "forward", s.ID, fmt.Sprint(portOf(address), ":", port)).AwaitOutput("leads to port")
	return &url.URL{Scheme: "tcp", Host: address}
}

func TestTCPWakesEachWayIn(t *testing.T) {
	t.Parallel()
	up := startTCP(t)
	s := up.CreateTCPApp()
	ways := []*url.URL{openPort(s, 4000, ""), openPort(s, 4000, `, "subdomain": "pr-7"`), openPort(s, 4000, `, "subdomain": "pr-7"`+anyEdgePort), forward(t, up.Client, s, 4000)}
	ways[1].Host = strings.ToUpper(ways[1].Host)
	for n, way := range ways {
		for _, sleep := range sleeps[min(n, 1) : 3-min(n, 1)] {
			s.Act(sleep.action)
			conn := dial(t, way).want("hello").say("one").want("one")
			equal(t, "what woke it", explain(s).LastWake.Request, []string{"a connection to port 4000 from 127.0.0.1", "the API call connect-port"}[n/3])
			s.Act("hibernate")
			conn.say("two").want("two")
			s.Act("pause")
			conn.say("three").want("three")
			s.Act("hibernate")
			s.Get("/hello").Want(200)
			conn.say("four").endInput().want("four").want("19 bytes").wantEnd()
		}
	}
	rig.Eventually(t, "the app has no connection left", func() bool { return s.Get("/open").Body == "0" })
}

func TestTCPClientsThatMayNotConnectWakeNothing(t *testing.T) {
	t.Parallel()
	up := startTCP(t)
	s := up.CreateTCPApp()
	byName, byPort := openPort(s, 4000, ""), openPort(s, 4000, anyEdgePort+`, "allow_from": ["127.0.0.0/8"]`)
	admitted := dial(t, byPort).want("hello")
	equal(t, "the edge port", openPort(s, 4000, anyEdgePort+`, "allow_from": ["203.0.113.7"]`).Port(), byPort.Port())
	admitted.wantEnd()
	s.Act("hibernate")
	undeclared := *byName
	undeclared.Host = strings.Replace(byName.Host, "4000", "4001", 1)
	for _, refused := range []*url.URL{byName, byPort, &undeclared, {Scheme: "tls", Host: "pr-1.preview.test:" + byName.Port()}} {
		dial(t, refused).wantEnd()
	}
	equal(t, "HTTP to a tcp port is refused", s.Client.Do(s.Client.Request("GET", s.URL(4000, "/"), nil)).Status >= 400, true)
	s.WantState("hibernated")

	other := up.Create(`"memory_mb": 128`)
	other.API("PUT", "/ports/1", `{"protocol": "tcp", "visibility": "public", "edge_port": `+byPort.Port()+`}`).WantProblem(409, "DOMAIN_TAKEN", byPort.Port())
	other.API("PUT", "/ports/1", `{"protocol": "tcp", "visibility": "public", "edge_port": 22}`).WantProblem(422, "INVALID_REQUEST", "edge_port")
	s.API("DELETE", "", "").Want(204)
	equal(t, "a freed edge port", openPort(other, 1, `, "edge_port": `+byPort.Port()).Port(), byPort.Port())
}

func TestIdleTCPConnectionSleepsAndASilentQueryDoesNot(t *testing.T) {
	t.Parallel()
	s := startTCP(t).CreateTCPApp()
	conn := dial(t, openPort(s, 4001, anyEdgePort)).say("0").want("done")
	s.Clocks(`"idle_timeout_seconds": 1`)
	s.Await("hibernated")
	conn.say("3000")
	rig.Eventually(t, "the wait is explained", func() bool {
		return strings.Contains(awakeBecause(s), "1 waiting for the end of a command or for an answer")
	})
	conn.want("done")
	s.Await("hibernated")
	conn.say("0").want("done")

	s.Await("hibernated")
	rig.Must(t, conn.Close())
	s.Clocks(`"idle_timeout_seconds": 600`)
	rig.Eventually(t, "the app learns that its client has left", func() bool { return s.Get("/open").Body == "0" })
}

func TestTCPStreamLosesNoByteToSleeps(t *testing.T) {
	t.Parallel()
	s := startTCP(t).CreateTCPApp()
	conn := dial(t, openPort(s, 4000, anyEdgePort)).want("hello")
	noise := func() io.Reader { return rand.NewChaCha8([32]byte{1}) }
	var sent int64
	source := noise()
	stopSending := keepDoing(t, func() { n, _ := io.CopyN(conn, source, 1<<20); sent += n })
	echoed := background(func() rig.Reply {
		var checked int
		for want, echo, expected := noise(), make([]byte, 1<<20), make([]byte, 1<<20); ; checked += len(echo) {
			n, err := io.ReadFull(conn, echo)
			if _, _ = want.Read(expected); err != nil || !bytes.Equal(echo, expected) {
				return rig.Reply{Body: fmt.Sprintf("%d, then %.40q", checked, echo[:n])}
			}
		}
	})
	for n := range 12 {
		s.API("POST", []string{"/hibernate", "/hibernate", "/pause", "/snapshots"}[n%4], "")
		s.Get("/slow?ms=60").Want(200)
	}
	stopSending()
	conn.endInput()
	equal(t, "the echo", echoed().Body, fmt.Sprintf("%d, then %q", sent, fmt.Sprintln(sent, "bytes")))
	equal(t, "how it last started", s.Record().LastError, "")
}

func TestForkDoesNotShareItsParentsConnection(t *testing.T) {
	t.Parallel()
	s := startTCP(t).CreateTCPApp()
	conn := dial(t, openPort(s, 4000, anyEdgePort)).want("hello")
	fork := s.Fork(1)[0]
	rig.Eventually(t, "the copy of the connection has ended", func() bool { return fork.Get("/open").Body == "0" })
	conn.say("mine").want("mine")
	s.Act("hibernate")
	s.API("DELETE", "", "").Want(204)
	_, err := io.ReadAll(conn)
	equal(t, "a cut is a reset", errors.Is(err, syscall.ECONNRESET), true)
}

func TestForwardServesAsAProxyCommand(t *testing.T) {
	c := startCLI(t)
	s := c.CreateTCPApp(`"name": "box"`)
	s.Act("hibernate")
	c.stdin = "word\n"
	equal(t, "the output", c.run("sandbox forward box 4000"), "hello\nword\n5 bytes")
	s.API("PUT", "/services/local", `{"cmd": "exec /app -listen 127.0.0.1:5000"}`).Want(200)
	c.stdin = "GET /hello HTTP/1.0\r\n\r\n"
	c.prints("200 OK(?s:.*)hello$", "sandbox forward box 5000")
	c.fails("not a whole number", "sandbox forward box ssh")
	c.fails("no such sandbox", "sandbox forward nobody 1:22")
}

func TestUpServesHTTPSInOneStep(t *testing.T) {
	t.Parallel()
	up := startTCP(t)
	s := up.CreateApp(`"ports": [{"port": 3000, "visibility": "public", "subdomain": "PR-12"}]`)
	site := "https://pr-12.preview.test:" + portOf(up.https)
	equal(t, "the app's own URL", s.Sh("echo -n $ROUSE_APP_URL"), site)
	curl := func(args ...string) string {
		return rig.Run(t, "curl", append([]string{"-sS", "--noproxy", "*", "--cacert", up.cert, "--connect-to", "::" + up.https}, args...)...)
	}
	s.Act("hibernate")
	equal(t, "the preview", curl(site+"/hello"), "hello")
	api := "https://rouse.preview.test:" + portOf(up.https)
	equal(t, "the API is announced, and lists it", strings.Contains(up.Output(), api) && strings.Contains(curl("-H", "X-API-Key: "+up.Key, api+"/v1/sandboxes"), site), true)
	up.API("POST", "/v1/sandboxes", `{"ports": [{"port": 80, "subdomain": "pr-12"}]}`).WantProblem(409, "DOMAIN_TAKEN", "pr-12")
	up.API("POST", "/v1/sandboxes", `{"ports": [{"port": 80, "subdomain": "rouse"}]}`).WantProblem(422, "INVALID_REQUEST", "pr-*")
}
