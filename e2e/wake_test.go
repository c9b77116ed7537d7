package e2e

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestDemoWakesForOneCurl(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t, "--demo")
	url := regexp.MustCompile(`http://3000-\S+`).FindString(up.Output())
	demo := &rig.Sandbox{Client: up.Client, ID: "demo"}
	visit := func(inMemory, onDisk int) {
		t.Helper()
		got := rig.Run(t, "curl", "--silent", "--show-error", "--fail", "--noproxy", "*", "--connect-to", "::"+up.Address, url)
		equal(t, "the page", got, fmt.Sprintf("count in memory: %d\ncount on disk:   %d\n", inMemory, onDisk))
	}
	visit(1, 1)
	id := demo.Record().ID
	if len(rig.Pids(id)) == 0 {
		t.Fatal("the running demo has no process")
	}
	demo.Await("hibernated")
	equal(t, "what the sleeper holds", strings.Join(rig.Traces(id), ", "), "")
	visit(2, 2)
	demo.Act("pause")
	visit(3, 3)
	demo.Act("stop")
	equal(t, "what the stopped demo holds", strings.Join(rig.Traces(id), ", "), "")
	visit(1, 4)

	up.Stop()
	up.Start()
	up.AwaitOutput(url)
	visit(2, 5)
}

func TestWakeFromEachState(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).CreateApp()
	s.Write("/tmp/kept", "on disk")
	warm := s.Get("/count").WantBody("1")
	equal(t, "Server-Timing of a warm request", warm.Header.Get("Server-Timing"), "")

	for i, want := range []struct {
		count, bootMode string
		epoch           int
	}{{"2", "cold", 1}, {"3", "snapshot", 2}, {"1", "cold", 3}} {
		sleep := sleeps[i]
		equal(t, "the state", s.Act(sleep.action).State, sleep.state)
		equal(t, "the state after a repeat", s.Act(sleep.action).State, sleep.state)
		s.Get("/count").WantBody(want.count).WantWake(sleep.state)
		record := s.WantState("running")
		equal(t, "the epoch", record.Epoch, want.epoch)
		equal(t, "boot_mode", record.BootMode, want.bootMode)
		s.Read("/tmp/kept").WantBody("on disk")
	}
	for _, sleep := range sleeps {
		s.Act(sleep.action)
		equal(t, "exec on a sleeper", s.Sh("cat /tmp/kept"), "on disk")
		s.Act(sleep.action)
		s.Read("/tmp/kept").WantBody("on disk")
		s.Act(sleep.action)
		s.Write("/tmp/new", sleep.state)
	}
}

func TestFirstRequestWaitsForALateListener(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).CreateApp()
	s.Act("stop")
	s.Serve("exec /app -delay 3s")
	s.WantState("stopped")
	s.Post("/count", "body").WantBody("1").WantWake("stopped")
}

func TestConnectionOpenedDuringAnUnpauseIsInNobodysWay(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).CreateApp()
	s.Act("pause")
	s.Serve("NAME=-new exec /app -small")
	rig.Eventually(t, "the new server answers", func() bool { return s.Post("/hello", "body").Want(200).Body == "hello-new" })

	s.Act("pause")
	openSocket(t, s, "").echo("through a server that takes one connection at a time")
	s.Act("restart")

	s.Clocks(`"after_wake": {"cmd": "wget -qO /greeting http://127.0.0.1:3000/hello"}`)
	s.Act("pause")
	s.Get("/hello").WantBody("hello-new").WantWake("paused")
	s.Read("/greeting").WantBody("hello-new")
}

func TestHoldDoesNotLimitASlowApp(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).CreateApp()
	s.Act("hibernate")
	s.Get("/slow?ms=15000").WantBody("done").WantWake("hibernated")
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
	return data
}

func digestOf(data []byte) string { return fmt.Sprintf("%d %x", len(data), sha256.Sum256(data)) }

func TestLargePostToASleeperArrivesWholeAndOnce(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp()
	body := noise(20 << 20)
	for i, sleep := range sleeps {
		for j, form := range []string{"fixed", "chunked", "expect"} {
			if rig.OnFirecracker && i != j {
				continue // On an emulated CPU each upload takes minutes, and the form concerns only the edge.
			}
			id := sleep.state + "-" + form
			req := up.Request("POST", s.URL(3000, "/once?id="+id), bytes.NewReader(body))
			req.GetBody = nil
			switch form {
			case "chunked":
				req.ContentLength = -1
			case "expect":
				req.Header.Set("Expect", "100-continue")
			}
			s.Act(sleep.action)
			up.Do(req).WantBody(digestOf(body)).WantWake(sleep.state)
			equal(t, "arrivals of "+id, seenBy(s)[id], 1)
		}
	}
}

func TestAppMayListenOnAnyLocalAddress(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).CreateApp()
	for _, address := range []string{"127.0.0.1", "[::1]", "0.0.0.0"} {
		s.Serve("exec /app -listen " + address + ":3000")
		s.Get("/count").WantBody("1")
		openSocket(t, s, "").echo(address)
		s.Act("hibernate")
		s.Get("/count").WantBody("2")
		s.Act("stop")
		s.Get("/count").WantBody("1")
	}
}

func TestNothingIsLostInTwentySleeps(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	for _, mode := range []string{"manual", "automatic"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			s := up.For(t).CreateApp()
			var files []string
			for cycle := 1; cycle <= 20; cycle++ {
				n, sleep := strconv.Itoa(cycle), sleeps[min(cycle%4, 1)]
				s.Write("/data/api-"+n, n)
				s.Post("/write?path=/data/app-"+n, n).Want(200)
				s.Get("/count").WantBody(n)
				if mode == "manual" {
					s.Act(sleep.action)
				} else {
					s.Clocks(`"idle_timeout_seconds": 1, "idle_action": "` + sleep.action + `"`)
					s.Await(sleep.state)
					s.Clocks(`"idle_timeout_seconds": 0`)
				}
				s.Get("/hello").Want(200).WantWake(sleep.state)
				files = append(files, n+n)
				equal(t, "the files", s.Sh("cd /data; for n in $(seq "+n+"); do cat api-$n app-$n; done"), strings.Join(files, ""))
			}
			equal(t, "last_error", s.Record().LastError, "")
		})
	}
}

func TestGuestNearItsMemoryLimitHibernatesWhole(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).CreateApp()
	digest := s.Get("/hog?mb=160").Want(200).Body
	for range 2 {
		s.Act("hibernate")
		s.Get("/hog").WantBody(digest).WantWake("hibernated")
	}
}

func TestRequestsPassThroughUnchanged(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp()
	var got struct {
		Host, URI string
		Header    map[string][]string
	}
	const uri = "/request?a=1;b=%zz&c=%2F"
	s.Get(uri, "Authorization", "Basic app", "Cookie", "k=v", "X-Forwarded-For", "203.0.113.9").Want(200).Decode(&got)
	host := strings.TrimPrefix(s.URL(3000, ""), "http://")
	equal(t, "Host", got.Host, host)
	equal(t, "the URI", got.URI, uri)
	equal(t, "the headers", fmt.Sprint(got.Header), fmt.Sprint(map[string][]string{
		"Authorization": {"Basic app"}, "Cookie": {"k=v"}, "User-Agent": {"Go-http-client/1.1"}, "Via": {"1.1 rouse"},
		"X-Forwarded-For": {"127.0.0.1"}, "X-Forwarded-Host": {host}, "X-Forwarded-Proto": {"http"},
	}))

	body := string(noise(4 << 20))
	s.Post("/echo", body).WantBody(body)
	openSocket(t, s, "").echo(strings.Repeat("large", 1<<19))

	// The second event is an hour away, so the first arrives only if it is not buffered.
	resp, err := up.HTTP.Get(s.URL(3000, "/stream?n=2&ms=3600000"))
	rig.Must(t, err)
	defer resp.Body.Close()
	first := make([]byte, len("data: 0\n\n"))
	_, err = io.ReadFull(resp.Body, first)
	rig.Must(t, err)
	equal(t, "the first event", string(first), "data: 0\n\n")

	for _, typed := range []string{strings.ToUpper(host), strings.Replace(host, ".localhost", ".localhost.", 1)} {
		req := up.Request("GET", s.URL(3000, "/hello"), nil)
		req.Host = typed
		up.Do(req).WantBody("hello")
	}
}

func TestSilentWebSocketOutlivesSleep(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).CreateApp()
	ws, dropped := openSocket(t, s, ""), openSocket(t, s, "?id=dropped")
	ws.echo("awake")
	for _, sleep := range sleeps[:2] {
		s.Clocks(`"idle_timeout_seconds": 1, "idle_action": "` + sleep.action + `"`)
		s.Await(sleep.state)
		s.Clocks(`"idle_timeout_seconds": 0`)
		ws.echo("from " + sleep.state)
		s.Await("running")
	}

	s.Act("hibernate")
	rig.Must(t, dropped.CloseNow())
	s.Clocks(`"idle_timeout_seconds": 0`)
	s.WantState("hibernated")
	rig.Eventually(t, "the app sees the dropped socket close", func() bool { return seenBy(s)["dropped"] == 1 })

	s.Act("stop")
	if _, _, err := ws.Read(t.Context()); err == nil {
		t.Fatal("the socket outlived a stop")
	}
}

func TestEarlyAnswerToAnUploadEndsTheConnectionCleanly(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp()
	conn, err := net.Dial("tcp", up.Address)
	rig.Must(t, err)
	defer conn.Close()
	// The app answers the first half before the second is sent.
	fmt.Fprintf(conn, "POST /echo HTTP/1.1\r\nHost: 3000-%s.localhost\r\nContent-Length: 200000\r\n\r\n%s", s.ID, make([]byte, 100_000))
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	rig.Must(t, err)
	defer resp.Body.Close()
	equal(t, "the answer closes the connection", resp.Close, true)
	go func() { _, _ = conn.Write(make([]byte, 100_000)) }()
	echoed, err := io.Copy(io.Discard, resp.Body)
	rig.Must(t, err)
	equal(t, "the bytes echoed", echoed, 200_000)
}
