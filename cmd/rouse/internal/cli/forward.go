package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/tunnel"
)

func forwardCommand() *cobra.Command {
	var stdio bool
	cmd := command("forward SANDBOX PORT", "Reaches any TCP port of a sandbox from this machine, and wakes it", func(r run) error {
		split := strings.LastIndex(r.args[1], ":")
		local, remote := r.args[1][:max(split, 0)], r.args[1][split+1:]
		port, err := parseWhole(remote)
		if err == nil {
			err = sandbox.CheckPort("the port", port)
		}
		switch {
		case err != nil:
			return err
		case stdio && local != "":
			return errors.New("give --stdio or a local port, not both")
		case stdio || local == "" && inputIsPiped():
			return r.forwardStreams(port)
		case local == "":
			local = strconv.Itoa(port)
		}
		if !strings.Contains(local, ":") {
			local = "127.0.0.1:" + local
		}
		return r.forwardFrom(local, port)
	})
	cmd.Long = `Listens on this machine, and passes each connection to a port of the sandbox, public or not.

PORT may be LOCAL:PORT, where LOCAL is a port of 127.0.0.1, 0 for a free one, or ADDRESS:PORT. With no LOCAL, and
a pipe as standard input, it makes one connection over standard input and output, as ssh's ProxyCommand needs.`
	cmd.Example = "  rouse sandbox forward db 15432:5432\n  ssh -o ProxyCommand='rouse sandbox forward %h 22' app@dev"
	cmd.Flags().BoolVar(&stdio, "stdio", false, "use standard input and output, whatever they are")
	return cmd
}

func inputIsPiped() bool {
	input, err := os.Stdin.Stat()
	return err == nil && input.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0
}

// forwardStreams returns when the app ends its stream.
func (r run) forwardStreams(port int) error {
	app, err := r.sandbox().Connect(r.ctx, port)
	if err != nil {
		return err
	}
	defer app.Close()
	go func() { // Ends with the program.
		if _, err := io.Copy(app, os.Stdin); err == nil {
			_ = app.CloseWrite() // The read meets any failure too.
		}
	}()
	_, err = io.Copy(os.Stdout, app)
	return err
}

func (r run) forwardFrom(local string, port int) error {
	info, err := r.sandbox().Info(r.ctx)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(r.ctx, "tcp", local)
	if err != nil {
		return err
	}
	defer context.AfterFunc(r.ctx, func() { _ = listener.Close() })()
	fmt.Printf("%s leads to port %d of %s\n", listener.Addr(), port, plain(label(info)))
	for {
		client, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() { // Ends with r.ctx.
			defer client.Close()
			if err := r.forwardOne(client, port); err != nil {
				_ = client.(*net.TCPConn).SetLinger(0) // A cut stream must not look complete.
				if r.ctx.Err() == nil {
					warn(explain(err))
				}
			}
		}()
	}
}

func (r run) forwardOne(client net.Conn, port int) error {
	app, err := r.sandbox().Connect(r.ctx, port)
	if err != nil {
		return err
	}
	defer app.Close()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if _, err := io.Copy(app, client); err != nil || app.CloseWrite() != nil {
			_ = app.Close()
		}
	}()
	if _, err := io.Copy(client, app); err != nil {
		return err
	}
	tunnel.CloseWrite(client)
	<-sent
	return nil
}
