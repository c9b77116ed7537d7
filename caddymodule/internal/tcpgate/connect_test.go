package tcpgate

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/tunnel"
)

func serveShared(t *testing.T, g *Gate) net.Listener {
	public, key, _ := ed25519.GenerateKey(nil)
	certificate, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), public, key)
	must(t, err)
	config := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}, NextProtos: []string{"h2"}}
	listener := listen(t)
	go g.ServeShared(listener, func(*tls.ClientHelloInfo) (*tls.Config, error) { return config, nil })
	return listener
}

func handshake(t *testing.T, conn net.Conn, name string, protocols ...string) *tls.Conn {
	client := tls.Client(conn, &tls.Config{ServerName: name, NextProtos: protocols, InsecureSkipVerify: true})
	must(t, client.Handshake())
	return client
}

// pass sends text, and checks that it arrives.
func pass(t *testing.T, from io.Writer, to io.Reader, text string) {
	t.Helper()
	_, err := io.WriteString(from, text)
	must(t, err)
	wantNext(t, to, text)
}

func wantNext(t *testing.T, from io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(from, got); string(got) != want {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func wantEnd(t *testing.T, from io.Reader) {
	t.Helper()
	if rest, err := io.ReadAll(from); err != nil || len(rest) > 0 {
		t.Fatalf("got %q, %v; want the end", rest, err)
	}
}

// converse has the app speak first, and answer after the client has ended its stream.
func converse(t *testing.T, client, app net.Conn) {
	t.Helper()
	pass(t, app, client, "greeting")
	pass(t, client, app, "question")
	tunnel.CloseWrite(client)
	wantEnd(t, app)
	pass(t, app, client, "answer")
	tunnel.CloseWrite(app)
	wantEnd(t, client)
}

func TestEachKindOfServerNameLeadsToItsPort(t *testing.T) {
	db := database("db", "")
	g, edge := newGate(t, db)
	shared := serveShared(t, g)
	for _, name := range []string{"5432-" + db.ID.String() + ".preview.test", "PR-1.Preview.Test", "DB.example.test"} {
		client := handshake(t, dial(t, shared), name, "h2")
		if converse(t, client, edge.accept(t, db)); client.ConnectionState().NegotiatedProtocol != "" {
			t.Error("the gate agreed to a protocol for the app")
		}
	}
	for _, name := range []string{"", "pr-2.preview.test", "80-" + db.ID.String() + ".preview.test", "5432-db.preview.test", "edge_port:20000"} {
		wantEnd(t, handshake(t, dial(t, shared), name))
	}
}

func askPostgresForTLS(t *testing.T, conn net.Conn) net.Conn {
	_, err := io.WriteString(conn, tlsRequest)
	must(t, err)
	wantNext(t, conn, "S")
	return conn
}

func TestPostgresConnectsWithOrWithoutAskingForTLS(t *testing.T) {
	db := database("db", "")
	g, edge := newGate(t, db)
	shared := serveShared(t, g)
	converse(t, handshake(t, askPostgresForTLS(t, dial(t, shared)), "pr-1.preview.test"), edge.accept(t, db))
	direct := handshake(t, dial(t, shared), "pr-1.preview.test", "h2", postgresALPN)
	if converse(t, direct, edge.accept(t, db)); direct.ConnectionState().NegotiatedProtocol != postgresALPN {
		t.Error("the gate did not agree to PostgreSQL's protocol")
	}
}

func TestPostgresIsToldWhyItIsRefused(t *testing.T) {
	g, _ := newGate(t)
	shared, notFound := serveShared(t, g), sandbox.ProblemFor(sandbox.NotFound(), "").Detail
	wantError := func(client net.Conn, mention string) {
		t.Helper()
		_, err := io.WriteString(client, startup)
		must(t, err)
		tunnel.CloseWrite(client)
		message, err := io.ReadAll(client)
		if text := string(message); err != nil || !strings.Contains(text, mention) || text[0] != 'E' || !strings.HasSuffix(text, "\x00\x00") ||
			int(binary.BigEndian.Uint32(message[1:])) != len(message)-1 {
			t.Errorf("got %q, %v; want an ErrorResponse with %q", message, err, mention)
		}
	}
	wantError(dial(t, shared), "sslmode=require")
	wantError(handshake(t, askPostgresForTLS(t, dial(t, shared)), "pr-1.preview.test"), notFound)
	wantError(handshake(t, dial(t, shared), "pr-1.preview.test", postgresALPN), notFound)
}

func TestStreamThatTheAppCutsDoesNotLookWhole(t *testing.T) {
	db := database("db", "")
	g, edge := newGate(t, db)
	client, app := handshake(t, dial(t, serveShared(t, g)), "pr-1.preview.test"), edge.accept(t, db)
	pass(t, app, client, "half of a dump")
	must(t, errors.Join(app.SetLinger(0), app.Close()))
	if _, err := io.ReadAll(client); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the client got %v", err)
	}
}

func TestEdgePortIsLookedUpAgainOnlyWhenItHasMoved(t *testing.T) {
	first, second, listener := database("first", ""), database("second", ""), listen(t)
	g, edge := newGate(t)
	go g.ServeEdgePort(listener, 20000)
	for _, step := range []struct {
		holder  sandbox.Record
		lookups int
	}{{first, 1}, {first, 0}, {second, 1}, {second, 0}} {
		edge.mu.Lock()
		edge.records, edge.lookups = []sandbox.Record{step.holder}, 0
		edge.mu.Unlock()
		if converse(t, dial(t, listener), edge.accept(t, step.holder)); edge.lookups != step.lookups {
			t.Errorf("%d lookups for %s, want %d", edge.lookups, step.holder.Name, step.lookups)
		}
	}
}

func TestClientOutsideAllowFromIsRefused(t *testing.T) {
	db, listener, refusals := database("db", ""), listen(t), make(chan error, 2)
	db.Ports[0].AllowFrom = &[]string{"203.0.113.0/24"}
	g, _ := newGate(t, db)
	g.Refused = func(err error) { refusals <- err }
	go g.ServeEdgePort(listener, 20000)
	for _, client := range []net.Conn{dial(t, listener), handshake(t, dial(t, serveShared(t, g)), "5432-"+db.ID.String()+".preview.test")} {
		wantEnd(t, client)
		if err := <-refusals; !sandbox.Is(err, sandbox.CodeNotFound) {
			t.Errorf("got %v", err)
		}
	}
}
