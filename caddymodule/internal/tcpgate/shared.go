package tcpgate

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/tunnel"
)

const handshakeTimeout = 10 * time.Second

// ServeShared serves a port that all sandboxes share, until its listener is closed. It ends each client's TLS, and passes the
// bytes inside to the port that the server name means. certificates returns the edge's configuration for a handshake.
func (g *Gate) ServeShared(listener net.Listener, certificates func(*tls.ClientHelloInfo) (*tls.Config, error)) {
	config := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		config, err := certificates(hello)
		if config != nil {
			// The app's protocol is not known, so none is agreed to, apart from the one whose clients insist.
			config = config.Clone()
			config.NextProtos = slices.DeleteFunc(slices.Clone(hello.SupportedProtos), func(name string) bool { return name != postgresALPN })
		}
		return config, err
	}}
	accept(listener, func(raw net.Conn) {
		_ = raw.SetDeadline(time.Now().Add(handshakeTimeout))
		opened := openedConn{raw, bufio.NewReaderSize(raw, 16)}
		isPostgres, err := negotiate(opened.reader, raw)
		if err != nil {
			g.refuse(raw, err)
			tellPostgres(raw, isPostgres, err)
			return
		}
		client := tls.Server(opened, config)
		if err := client.Handshake(); err != nil {
			g.refuse(raw, sandbox.Errorf(sandbox.CodeInvalid, "the TLS handshake failed").Because(err))
			return
		}
		defer tunnel.CloseWrite(client) // accept closes the socket.
		_ = raw.SetDeadline(time.Time{})
		state := client.ConnectionState()
		app, err := g.connectByName(client, state.ServerName)
		if err != nil {
			g.refuse(raw, err)
			tellPostgres(client, isPostgres || state.NegotiatedProtocol == postgresALPN, err)
			return
		}
		defer app.Close()
		tunnel.Join(securedConn{client, raw}, app)
	})
}

func (g *Gate) connectByName(client net.Conn, name string) (net.Conn, error) {
	if target, ok := g.Domain.Match(name); ok {
		c := connectionFrom(client)
		c.ID, c.Port = target.ID, target.Port
		return g.Edge.Connect(context.Background(), c)
	} else if label, ok := g.Domain.Subdomain(name); ok {
		return g.connectTo(connectionFrom(client), sandbox.SubdomainAddress(label))
	}
	domain, err := sandbox.ParseHostName(name)
	if err != nil {
		return nil, sandbox.NotFound()
	}
	return g.connectTo(connectionFrom(client), domain)
}

// openedConn is a connection whose first bytes are in a reader.
type openedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c openedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// securedConn is a client's TLS connection for tunnel.Join, which cannot find the socket under an openedConn.
type securedConn struct {
	*tls.Conn
	socket net.Conn
}

// Close resets the connection. Only tunnel.Join calls it, for a stream that has been cut, which must not look whole to the client.
func (c securedConn) Close() error { return tunnel.ResetUnlessEnded(c.socket).Close() }

// A PostgreSQL client asks for TLS, or first for GSSAPI, before it begins a handshake. Each request is a length of 8 and a code.
const (
	postgresALPN           = "postgresql"
	askForTLS, askForGSS   = 1234<<16 | 5679, 1234<<16 | 5680
	startupMajorVersion    = 3
	tlsHandshakeRecordType = 22
)

// negotiate reads what comes before a client's TLS handshake, and answers it.
func negotiate(from *bufio.Reader, to io.Writer) (isPostgres bool, _ error) {
	needsTLS := sandbox.Errorf(sandbox.CodeInvalid, "this port tells sandboxes apart by TLS server name; connect with sslmode=require, or use an edge port")
	for answers := map[uint32]string{askForTLS: "S", askForGSS: "N"}; ; {
		if first, err := from.Peek(1); err != nil {
			return isPostgres, errors.Join(needsTLS, err)
		} else if first[0] == tlsHandshakeRecordType {
			return isPostgres, nil
		} else if first[0] != 0 {
			return isPostgres, needsTLS
		}
		var request struct{ Length, Code uint32 }
		if binary.Read(from, binary.BigEndian, &request) != nil || request.Length != 8 || answers[request.Code] == "" {
			return isPostgres || request.Code>>16 == startupMajorVersion, needsTLS
		}
		_, _ = io.WriteString(to, answers[request.Code]) // The next read meets any failure.
		isPostgres = true
		// Each request comes once, and only a handshake follows the one for TLS.
		if delete(answers, askForGSS); request.Code == askForTLS {
			clear(answers)
		}
	}
}

// tellPostgres gives a PostgreSQL client the cause of a refusal, as an ErrorResponse. Other protocols have no way to be told.
func tellPostgres(client net.Conn, isPostgres bool, cause error) {
	if !isPostgres {
		return
	}
	const connectionRejected = "08004"
	detail := bytes.ReplaceAll([]byte(sandbox.ProblemFor(cause, "").Detail), []byte{0}, nil)
	fields := slices.Concat([]byte("SFATAL\x00C"+connectionRejected+"\x00Mrouse: "), detail, []byte{0, 0})
	_ = client.SetDeadline(time.Now().Add(time.Second))
	_, _ = client.Write(append(binary.BigEndian.AppendUint32([]byte("E"), uint32(4+len(fields))), fields...))
	// Closing with the client's bytes unread would reset the connection, and could discard the message.
	_, _ = io.CopyN(io.Discard, client, 64<<10)
}
