package api

import (
	"context"
	"io"
	"net"
	"net/http"

	"github.com/coder/websocket"

	"github.com/rouse-proxy/rouse/control/internal/session"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/tunnel"
)

type connectInput struct {
	ID   string `path:"id" doc:"The sandbox's ID or name."`
	Port int    `path:"port" minimum:"1" maximum:"65535"`
}

// endOfStream is the one text message of a connection.
const endOfStream = `{"type":"eof"}`

func addConnectRoute(a *api) {
	stream(a, operation{
		id: "connect-port", pattern: "GET " + sandboxPath + "/ports/{port}/connect", tag: "Settings", status: http.StatusSwitchingProtocols,
		summary: "Open a TCP connection to any port, over a WebSocket",
		details: "Binary messages are the connection's bytes. Either side ends its stream with the text message " + endOfStream + ". The connection stays open while the sandbox sleeps.",
	}, connect)
}

func connect(w http.ResponseWriter, r *http.Request, in *connectInput) error {
	if !wantsWebSocket(r) {
		return sandbox.Invalid("the request", "must open a WebSocket")
	}
	ctx, cancel := whileAuthorized(r)
	defer cancel()
	app, err := guestOf(ctx, in.ID).Connect(ctx, in.Port)
	if err != nil {
		return err
	}
	defer app.Close()
	client, err := acceptWebSocket(w, r)
	if err != nil {
		return nil // Accept has answered.
	}
	client.SetReadLimit(-1) // Messages are streamed.
	defer context.AfterFunc(ctx, func() {
		if _ = app.Close(); session.Lapsed(context.Cause(ctx)) {
			_ = client.Close(websocket.StatusPolicyViolation, "the key is no longer valid")
		}
	})()
	// Cancelling a read would drop the connection without a close frame.
	open, inputEnded := context.WithoutCancel(ctx), make(chan struct{})
	go func() {
		defer close(inputEnded)
		if passToApp(open, client, app) != nil {
			_ = app.Close()
		}
	}()
	if _, err = io.Copy(websocket.NetConn(open, client, websocket.MessageBinary), app); err == nil {
		err = client.Write(open, websocket.MessageText, []byte(endOfStream))
	}
	if err != nil {
		_ = client.Close(websocket.StatusGoingAway, "the connection has ended")
	}
	<-inputEnded
	_ = client.Close(websocket.StatusNormalClosure, "") // Fails only if the client has gone.
	return nil
}

// passToApp returns nil once the client has ended its stream.
func passToApp(ctx context.Context, client *websocket.Conn, app net.Conn) error {
	for buffer := make([]byte, 32<<10); ; {
		kind, message, err := client.Reader(ctx)
		if err != nil {
			return err
		} else if kind == websocket.MessageText {
			_, _ = io.Copy(io.Discard, message) // The next read meets any failure.
			tunnel.CloseWrite(app)
			// Reading goes on, to answer pings and to notice a client that leaves.
			context.AfterFunc(client.CloseRead(ctx), func() { _ = app.Close() })
			return nil
		}
		if _, err := io.CopyBuffer(struct{ io.Writer }{app}, message, buffer); err != nil {
			return err
		}
	}
}
