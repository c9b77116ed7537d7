package api

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"net/http"
	"strings"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/rouse-proxy/rouse/control/internal/session"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

const attachDetails = `A binary message from the server is a byte, 1 for stdout or 2 for stderr, and then output. Its text messages are ` +
	`{type: "offset", offset}, first and after any gap, {type: "error", error} and last {type: "exit", exit_code}. ` +
	`A binary message from the client is input. Its text messages are {type: "input", data}, {type: "eof"}, ` +
	`{type: "resize", cols, rows} and {type: "signal", signal}. An attachment to a process with no terminal keeps the sandbox awake.`

type attachInput struct {
	ID     string `path:"id" doc:"The sandbox's ID or name."`
	PID    int    `path:"pid" minimum:"1"`
	Offset int64  `query:"offset" minimum:"0" doc:"The first byte of output to replay. The last 1 MiB is kept."`
}

func attach(w http.ResponseWriter, r *http.Request, in *attachInput) error {
	if !wantsWebSocket(r) {
		return sandbox.Invalid("the request", "must open a WebSocket")
	}
	ctx, cancel := whileAuthorized(r)
	defer cancel()
	output, send, err := guestOf(ctx, in.ID).Attach(ctx, in.PID, in.Offset)
	if err != nil {
		return err
	}
	client, err := acceptWebSocket(w, r)
	if err != nil {
		return nil // Accept has answered.
	}
	client.SetReadLimit(maxJSONBody)
	// Cancelling a read would drop the connection without a close frame.
	open := context.WithoutCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer cancel()
		passInput(open, client, send)
	}()
	switch exited := showOutput(ctx, client, output); {
	case exited:
		_ = client.Close(websocket.StatusNormalClosure, "") // Fails only if the client has gone, as below.
	case session.Lapsed(context.Cause(ctx)):
		_ = client.Close(websocket.StatusPolicyViolation, "the key or token is no longer valid")
	default:
		_ = client.Close(websocket.StatusGoingAway, "the sandbox's machine or its host daemon has gone")
	}
	cancel()
	<-done
	return nil
}

func wantsWebSocket(r *http.Request) bool {
	return strings.EqualFold(r.Header.Get("Upgrade"), "websocket")
}

// acceptWebSocket accepts any origin. The API takes no cookies, so a page can use only a credential that it was explicitly given.
func acceptWebSocket(w http.ResponseWriter, r *http.Request) (*websocket.Conn, error) {
	return websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true, Subprotocols: []string{"rouse"}})
}

// showOutput reports whether it has passed on the process's exit.
func showOutput(ctx context.Context, client *websocket.Conn, all iter.Seq[sandbox.Output]) bool {
	next := int64(-1)
	for output := range all {
		var err error
		if output.Offset != next {
			err = wsjson.Write(ctx, client, map[string]any{"type": "offset", "offset": output.Offset})
		}
		next = output.Offset + int64(len(output.Data))
		if kind := []byte{1}; err == nil && len(output.Data) > 0 {
			if output.Stream == sandbox.Stderr {
				kind[0] = 2
			}
			err = client.Write(ctx, websocket.MessageBinary, append(kind, output.Data...))
		}
		if err == nil && output.Exit != nil {
			return wsjson.Write(ctx, client, struct {
				Type string `json:"type"`
				*sandbox.Exit
			}{"exit", output.Exit}) == nil
		}
		if err != nil {
			break
		}
	}
	return false
}

// passInput returns when the client has gone.
func passInput(ctx context.Context, client *websocket.Conn, send func(sandbox.Input)) {
	for {
		kind, data, err := client.Read(ctx)
		if err != nil {
			return
		}
		input := sandbox.Input{Data: data}
		if kind == websocket.MessageText {
			if input, err = parseInput(data); err != nil {
				_ = wsjson.Write(ctx, client, map[string]string{"type": "error", "error": err.Error()}) // If this write fails, so does the next read.
				continue
			}
		}
		send(input) // If the guest has gone, showOutput closes the socket and says so.
	}
}

func parseInput(text []byte) (input sandbox.Input, err error) {
	var message struct {
		Type, Data string
		Signal     any
		sandbox.Terminal
	}
	if err := decodeStrictly(bytes.TrimSpace(text), &message); err != nil {
		return input, fmt.Errorf("a text message must be JSON such as {\"type\": \"input\", \"data\": \"ls\\n\"}: %w", err)
	}
	switch strings.ToLower(message.Type) {
	case "input":
		input.Data = []byte(message.Data)
	case "eof":
		input.EOF = true
	case "resize":
		input.Resize, err = &message.Terminal, message.Check("")
	case "signal":
		input.Signal, err = sandbox.ParseSignal(fmt.Sprint(message.Signal))
	default:
		err = sandbox.Invalid("type", "must be input, eof, resize or signal, not %.40q", message.Type)
	}
	return input, err
}
