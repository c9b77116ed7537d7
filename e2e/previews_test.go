package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/rouse-proxy/rouse/internal/rig"
)

type previewToken struct{ ID, Token, URL string }

func share(s *rig.Sandbox, body string) (token previewToken) {
	s.API("POST", "/preview-token", body).Want(201).Decode(&token)
	return token
}

// request is what guestapp says that it was sent.
type request struct {
	Host, URI string
	Header    http.Header
}

func (s *socket) wantGoodbye() {
	s.t.Helper()
	_, _, err := s.Read(s.t.Context())
	equal(s.t, fmt.Sprint("the close status in ", err), websocket.CloseStatus(err), websocket.StatusGoingAway)
}

func TestPreviewTokenOpensOnePortAndNeverReachesTheApp(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	up.HTTP.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	s := up.CreateApp(`"memory_mb": 128`)
	s.API("DELETE", "/ports/3000", "").Want(200)
	fork := s.Fork(1)[0]
	s.Act("hibernate")
	token := share(s, `{"port": 3000}`)
	cookie := "rouse_token=" + token.Token
	equal(t, "the link", token.URL, s.URL(3000, "/?"+cookie))

	landing := s.Get("//a%2Fb?x=1&"+cookie+"&y", "Accept", "text/html").Want(303).Header
	equal(t, "where the link leads", "http:"+landing.Get("Location"), s.URL(3000, "//a%2Fb?x=1&y"))
	set, err := http.ParseSetCookie(landing.Get("Set-Cookie"))
	rig.Must(t, err)
	equal(t, "the cookie is host-only, and hidden from scripts", set.Value == token.Token && set.Domain == "" && set.HttpOnly, true)
	for _, refused := range []rig.Reply{
		s.Get("/hello"), s.Get("/hello", "X-Rouse-Token", token.Token+"x"), s.Get("/hello", "X-Rouse-Token", share(s, `{"port": 4000}`).Token),
		fork.Get("/hello", "X-Rouse-Token", token.Token), s.Get("/hello", "Cookie", cookie, "Origin", fork.URL(3000, "")),
		s.Get("/hello", "Cookie", cookie, "Sec-Fetch-Site", "same-site", "Sec-Fetch-Mode", "no-cors"),
	} {
		refused.WantProblem(401, "UNAUTHORIZED")
	}
	up.Do(up.Request("OPTIONS", s.URL(3000, "/"), nil, "Origin", "http://any.test", "Access-Control-Request-Method", "PUT")).Want(204)
	s.WantState("hibernated")

	var seen request
	s.Get("/request?a=%zz&"+cookie+"&b;c", "Authorization", "Bearer theirs").Want(200).WantWake("hibernated").Decode(&seen)
	equal(t, "the query and the app's own credential", seen.URI+" "+seen.Header.Get("Authorization"), "/request?a=%zz&b;c Bearer theirs")
	for _, header := range [][]string{{"Cookie", "rouse_token=planted; a=\"1\"; " + cookie + "; my_rouse_token=2"}, {"X-Rouse-Token", token.Token, "Cookie", `a="1"; my_rouse_token=2`}} {
		reply := s.Get("/request", append(header, "Referer", token.URL)...).Want(200)
		reply.Decode(&seen)
		equal(t, "the app's cookies", seen.Header.Get("Cookie"), `a="1"; my_rouse_token=2`)
		equal(t, "the token is in "+reply.Body, strings.Contains(reply.Body, token.ID), false)
	}
	answer := s.Get("/answer?Set-Cookie=rouse_token%3Dx&Set-Cookie=+__Host-rouse_token+%3Dx&Set-Cookie=own%3Drouse_token", "Cookie", cookie).Want(200)
	equal(t, "the cookies that the app may set", fmt.Sprint(answer.Header["Set-Cookie"]), "[own=rouse_token]")

	s.API("POST", "/preview-token", `{}`).WantProblem(422, "INVALID_REQUEST", "port")
	s.API("POST", "/preview-token", `{"port": 80, "ttl_seconds": 0}`).WantProblem(422, "INVALID_REQUEST", "ttl_seconds")
	s.API("DELETE", "/preview-token/"+token.Token, "").WantProblem(422, "INVALID_REQUEST", "token_id")
}

func TestLapsedPreviewTokenClosesItsSockets(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp()
	s.API("DELETE", "/ports/3000", "").Want(200)
	first, second := share(s, `{"port": 3000}`), share(s, `{"port": 3000}`)
	one, two := openSocket(t, s, "?rouse_token="+first.Token), openSocket(t, s, "?rouse_token="+second.Token)
	get := func(token previewToken) rig.Reply { return s.Get("/hello", "X-Rouse-Token", token.Token) }
	s.API("DELETE", "/preview-token/"+first.ID, "").Want(204)
	one.wantGoodbye()
	get(first).WantProblem(401, "UNAUTHORIZED", "revoked")
	s.Act("hibernate")
	two.echo("still")

	brief := share(s, `{"port": 3000, "ttl_seconds": 3}`)
	openSocket(t, s, "?id=brief&rouse_token="+brief.Token).wantGoodbye()
	rig.Eventually(t, "the app's end is closed too", func() bool { return strings.Contains(s.Get("/seen", "X-Rouse-Token", second.Token).Body, "brief") })
	get(brief).WantProblem(401, "UNAUTHORIZED", "expired")

	s.API("DELETE", "/preview-token", "").Want(204)
	two.wantGoodbye()
	third, fourth := share(s, `{"port": 3000}`), share(s, `{"port": 3000}`)
	s.API("DELETE", "/preview-token/"+third.ID, "").Want(204)
	up.Stop()
	rig.Must(t, os.RemoveAll(up.Dir+"/redis"))
	up.Start()
	get(second).Want(401)
	get(third).Want(401)
	get(fourth).WantBody("hello")
}

func TestRewriteHostShowsTheAppLocalhost(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp(`"ports": [{"port": 3000, "visibility": "public", "rewrite_host": true}]`)
	for origin, want := range map[string]string{s.URL(3000, ""): "http://localhost:3000", s.URL(3000, "0"): s.URL(3000, "0")} {
		var seen request
		s.Get("/request", "Origin", origin, "Referer", origin+"/page").Want(200).Decode(&seen)
		equal(t, "what the app sees", fmt.Sprint(seen.Host, seen.Header["X-Forwarded-Host"], seen.Header["Origin"], seen.Header["Referer"]),
			fmt.Sprintf("localhost:3000[localhost:3000] [%s] [%[1]s/page]", want))
	}
	equal(t, "a redirect", s.Get("/answer?Location=http://localhost:3000/next").Header.Get("Location"), s.URL(3000, "/next"))
	s.API("PUT", "/ports/3000", `{"protocol": "grpc"}`).WantProblem(422, "INVALID_REQUEST", "h2c")
}

func TestGRPCCallWakesASandbox(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.Create(`"persistent": true, "memory_mb": 256, "ports": [{"port": 50051, "visibility": "public", "protocol": "h2c"}]`)
	program, err := os.ReadFile(rig.Path(".tools/guestgrpc"))
	rig.Must(t, err)
	s.API("PUT", "/fs?path=/server&mode=0755", string(program)).Want(200)
	s.Serve("/server")
	conn, err := grpc.NewClient("passthrough:///"+up.Address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithAuthority(strings.TrimPrefix(s.URL(50051, ""), "http://")))
	rig.Must(t, err)
	defer conn.Close()
	check := func(service string) codes.Code {
		_, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: service})
		return status.Code(err)
	}
	for _, sleep := range sleeps {
		s.Act(sleep.action)
		equal(t, "a call from "+sleep.state, check(""), codes.OK)
		equal(t, "the server's own error", check("unknown"), codes.NotFound)
	}

	both, err := grpc_reflection_v1.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	rig.Must(t, err)
	for range 3 {
		rig.Must(t, both.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: new(grpc_reflection_v1.ServerReflectionRequest_ListServices)}))
		answer, err := both.Recv()
		equal(t, fmt.Sprint("a stream in both directions: ", err), strings.Contains(answer.String(), "Health"), true)
	}
	rig.Must(t, both.Send(new(grpc_reflection_v1.ServerReflectionRequest)))
	_, err = both.Recv()
	equal(t, "the status of a stream that the server ends first", status.Code(err), codes.InvalidArgument)
	s.API("PUT", "/ports/50051", `{"protocol": "h2c"}`).Want(200)
	equal(t, "a call to a private port", check(""), codes.Unauthenticated)
}

func TestCrowdReachesASmallServer(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t, "--hold", "2m").CreateApp()
	// The app listens only once the whole crowd is held.
	const size = 100
	for flags, path := range map[string]string{"-small": "/hello", "": fmt.Sprint("/crowd?until=", size)} {
		s.Sh("rm -f /go")
		s.Act("stop")
		s.Serve("until [ -e /go ]; do sleep 0.05; done; exec /app " + flags)
		replies := make(chan []rig.Reply)
		go func() { replies <- together(size, func() rig.Reply { return s.Get(path) }) }()
		rig.Eventually(t, "the crowd is held", func() bool { return strings.Contains(awakeBecause(s), fmt.Sprint(size, " in flight")) })
		s.Sh("touch /go")
		for _, reply := range <-replies {
			reply.Want(200)
		}
	}
}
