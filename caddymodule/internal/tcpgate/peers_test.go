package tcpgate

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/peerapi"
)

func TestPeerIsReachedByItsComposeNameFirst(t *testing.T) {
	composed := database("shop-db", "shop")
	g, edge := newGate(t, database("db", "shop"), composed)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := g.ServePeers(w, r); err != nil {
			t.Error(err)
		}
	}))
	defer server.Close()
	host := dial(t, server.Listener)
	_, err := io.WriteString(host, "GET /?workspace=w&network=shop&name=db&port=5432 HTTP/1.1\r\nHost: edge\r\n\r\n")
	must(t, err)
	wantNext(t, host, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+peerapi.Protocol+"\r\n\r\n")
	converse(t, host, edge.accept(t, composed))
}

func TestPeerIsFoundOnlyInItsWorkspaceAndNetwork(t *testing.T) {
	g, _ := newGate(t, database("db", "shop"), database("shop-db", "blog"), database("alone", ""))
	ask := func(query string) (string, error) {
		answer := httptest.NewRecorder()
		err := g.ServePeers(answer, httptest.NewRequest(http.MethodGet, "/?"+query, nil))
		return answer.Body.String(), err
	}
	if ports, err := ask("workspace=w&network=shop&name=db"); ports != "[5432]\n" {
		t.Errorf("got %q, %v", ports, err)
	}
	for _, query := range []string{
		"workspace=x&network=shop&name=db", "workspace=x&network=shop&name=db&port=5432", "workspace=w&network=blog&name=db", "workspace=w&network=blog&name=db&port=5432",
		"workspace=w&name=alone", "workspace=w&name=alone&port=5432", "workspace=w&network=shop&name=db&port=22",
	} {
		if answer, err := ask(query); answer != "" || !sandbox.Is(err, sandbox.CodeNotFound) {
			t.Errorf("%s: got %q, %v", query, answer, err)
		}
	}
}
