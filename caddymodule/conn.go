package caddymodule

import (
	"context"
	"net"
	"reflect"
	"slices"
	"syscall"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

type connKey struct{}

// noteConns makes the server that is being provisioned put each connection in the contexts of its requests, for clientConn.
func (a *App) noteConns(ctx caddy.Context) {
	server, _ := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if server == nil || slices.Contains(a.servers, server) {
		return
	}
	a.servers = append(a.servers, server)
	server.RegisterConnContext(func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	})
}

// clientConn returns the socket behind a request, or nil.
func clientConn(ctx context.Context) net.Conn {
	conn, _ := ctx.Value(connKey{}).(net.Conn)
	for conn != nil {
		switch wrapper := conn.(type) {
		case syscall.Conn:
			return conn
		case interface{ NetConn() net.Conn }: // TLS
			conn = wrapper.NetConn()
		case interface{ Raw() net.Conn }: // the PROXY protocol
			conn = wrapper.Raw()
		default:
			// Caddy's own wrappers embed the connection, and have no method that returns it.
			value := reflect.Indirect(reflect.ValueOf(conn))
			if conn = nil; value.Kind() == reflect.Struct && value.FieldByName("Conn").IsValid() {
				conn, _ = value.FieldByName("Conn").Interface().(net.Conn)
			}
		}
	}
	return nil
}
