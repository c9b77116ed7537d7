package main

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// lastScripted describes the latest request that had a script.
var lastScripted atomic.Value

// serveScripts answers each request with the bytes that its Script header asks for. That is a quoted
// string of steps between bars: `<` reads the body, which is otherwise read first; `~` waits; `*N` sends
// N bytes; `?` waits for the next request; `$` hangs up; any other step is sent as it is. A request with no script is told of the last that had one.
func serveScripts(address string) error {
	listener, err := net.Listen("tcp", address)
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			go followScripts(conn)
		}
	}
	return err
}

func followScripts(conn net.Conn) {
	defer conn.Close()
	var raw strings.Builder
	reader := bufio.NewReader(io.TeeReader(conn, &raw))
	for served := 0; ; served++ {
		raw.Reset()
		req, err := http.ReadRequest(reader)
		if err != nil {
			return
		}
		head, _, _ := strings.Cut(raw.String(), "\r\n\r\n")
		script, err := strconv.Unquote(req.Header.Get("Script"))
		if err != nil {
			_, _ = io.Copy(io.Discard, req.Body)
			last, _ := lastScripted.Load().(string)
			fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nServed-Before: %d\r\nContent-Length: %d\r\n\r\n%s", served, len(last), last)
			continue
		}
		lastScripted.Store(head)
		steps := strings.Split(script, "|")
		if !slices.Contains(steps, "<") {
			steps = slices.Insert(steps, 0, "<")
		}
		for _, step := range steps {
			switch size, _ := strconv.Atoi(strings.TrimPrefix(step, "*")); {
			case step == "<":
				body, err := io.ReadAll(req.Body)
				lastScripted.Store(fmt.Sprintf("%s\r\nbody: %d %x %v\r\ntrailer: %v", head, len(body), sha256.Sum256(body), err, req.Trailer))
			case step == "~":
				time.Sleep(100 * time.Millisecond)
			case step == "?":
				_, _ = reader.Peek(1)
			case step == "$":
				return
			case strings.HasPrefix(step, "*"):
				fmt.Fprint(conn, strings.Repeat("x", size))
			default:
				fmt.Fprint(conn, step)
			}
		}
	}
}
