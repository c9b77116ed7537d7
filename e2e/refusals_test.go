package e2e

import (
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestPortThatDoesNotListenNamesThoseThatDo(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp()
	s.API("PUT", "/ports/4000", `{"visibility": "public"}`).Want(200)
	reply := up.Do(up.Request("GET", s.URL(4000, "/"), nil)).WantProblem(503, "PORT_NOT_LISTENING", "port 4000", "listening: 3000")
	if reply.Took < 9*time.Second {
		t.Errorf("refused after %v; the default hold of `rouse up` is 10s", reply.Took)
	}
}

func TestPrivatePortsAreRefusedBeforeAnyWake(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp()
	ws := openSocket(t, s, "?id=open")
	ws.echo("public")
	s.API("PUT", "/ports/3000", `{"visibility": "private"}`).Want(200)
	if _, _, err := ws.Read(t.Context()); err == nil {
		t.Fatal("the socket outlived its port's visibility")
	}
	s.Get("/hello").WantProblem(401, "UNAUTHORIZED")
	s.Act("hibernate")
	s.Get("/hello").WantProblem(401, "UNAUTHORIZED")
	up.Do(up.Request("GET", s.URL(4000, "/"), nil)).WantProblem(401, "UNAUTHORIZED")
	s.API("PUT", "/ports/3000", `{"visibility": "PUBLIC"}`).Want(200)
	s.WantState("hibernated")
	s.Get("/hello").WantBody("hello")
	s.API("DELETE", "/ports/3000", "").Want(200)
	s.Get("/hello").WantProblem(401, "UNAUTHORIZED")
}

func TestPreviewHostsServeOnlyPreviews(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp()
	unknown := &rig.Sandbox{Client: up.Client, ID: uuid.NewString()}
	for _, url := range []string{unknown.URL(3000, "/v1/sandboxes"), s.URL(1021, "/inspect"), s.URL(70000, "/v1/sandboxes"), "http://3000-nonsense.localhost/v1/sandboxes"} {
		up.Do(up.Request("GET", url, nil, "X-API-Key", rig.Key)).WantProblem(404, "SANDBOX_NOT_FOUND")
	}
	equal(t, "the app's own 404", s.Get("/v1/sandboxes", "X-API-Key", rig.Key).Want(404).Body, "404 page not found\n")
	s.API("PUT", "/ports/1021", `{"visibility": "public"}`).WantProblem(422, "INVALID_REQUEST", "agent")
}
