// Package tunnel turns an HTTP CONNECT request into a plain connection. Edges
// use it to reach hosts, and hosts to reach agents.
//
// Over a unix socket the server can answer with another socket instead, and so
// leave the data path.
package tunnel

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// established is the whole of a successful answer. It has a fixed length so
// that the client can read it without taking bytes that belong to the tunnel.
// Every refusal is longer.
const established = "HTTP/1.1 200 OK\r\n\r\n"

// Open asks the server on conn for a tunnel to target. It owns conn, and
// returns either conn or the socket that the server handed over.
func Open(ctx context.Context, conn net.Conn, target, token string) (net.Conn, error) {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	handed, err := handshake(conn, target, token)
	if !stop() {
		if handed != nil {
			_ = handed.Close()
		}
		return nil, context.Cause(ctx)
	}
	if err != nil || handed != nil {
		_ = conn.Close()
		return handed, err
	}
	return conn, nil
}

func handshake(conn net.Conn, target, token string) (handed net.Conn, err error) {
	_, err = fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: rouse\r\nAuthorization: Bearer %s\r\n\r\n", target, token)
	if err != nil {
		return nil, err
	}
	head := make([]byte, len(established))
	n := 0
	if local, ok := conn.(*net.UnixConn); ok {
		rights := make([]byte, unix.CmsgSpace(4))
		var rightsLen int
		if n, rightsLen, _, _, err = local.ReadMsgUnix(head, rights); err != nil {
			return nil, err
		}
		if rightsLen > 0 {
			return receive(rights[:rightsLen])
		}
	}
	if _, err := io.ReadFull(conn, head[n:]); err != nil {
		return nil, err
	}
	if string(head) == established {
		return nil, nil
	}
	resp, err := http.ReadResponse(bufio.NewReader(io.MultiReader(bytes.NewReader(head), io.LimitReader(conn, 32<<10))), nil)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return nil, sandbox.ErrorFrom(resp)
}

func receive(rights []byte) (net.Conn, error) {
	messages, err := unix.ParseSocketControlMessage(rights)
	if err != nil {
		return nil, err
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	if len(fds) == 0 {
		return nil, errors.New("the handed socket did not arrive; raise the limit on open files")
	}
	file := os.NewFile(uintptr(fds[0]), "handed socket")
	defer file.Close()
	return net.FileConn(file)
}

// Accept answers a CONNECT request and returns the tunnel. The client sends
// nothing before the answer, so the server's buffer holds no tunnel bytes.
func Accept(w http.ResponseWriter) (net.Conn, error) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	if _, err := io.WriteString(conn, established); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// Forward answers a CONNECT request by joining it to far, which it closes. A
// client on a unix socket is handed far itself.
func Forward(w http.ResponseWriter, far net.Conn) error {
	defer far.Close()
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer near.Close()
	local, isLocal := near.(*net.UnixConn)
	if socket, ok := far.(syscall.Conn); ok && isLocal {
		return sendSocket(local, socket)
	}
	if _, err := io.WriteString(near, established); err != nil {
		return err
	}
	Join(near, far)
	return nil
}

// Join copies in both directions until both have ended.
func Join(a, b net.Conn) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		copyOneWay(a, b)
	}()
	copyOneWay(b, a)
	<-done
}

func sendSocket(to *net.UnixConn, socket syscall.Conn) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) {
		_, _, sendErr = to.WriteMsgUnix([]byte(established), unix.UnixRights(int(fd)), nil)
	})
	return errors.Join(err, sendErr)
}

// copyOneWay copies one direction. A clean end is passed on as a half close. An
// error is passed on as a reset, so that a cut stream does not look complete.
func copyOneWay(to, from net.Conn) {
	if _, err := io.Copy(to, from); err == nil {
		CloseWrite(to)
		return
	}
	if tcp := socketOf(to); tcp != nil {
		_, to = tcp.SetLinger(0), tcp // A TLS Close would announce a clean end.
	}
	_ = to.Close()
}

// CloseWrite tells conn's peer that no more bytes will come.
func CloseWrite(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	} else {
		_ = conn.Close()
	}
}
