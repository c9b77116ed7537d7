package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// open counts the connections to the TCP ports.
var open atomic.Int64

func serveTCP() {
	http.HandleFunc("/open", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, open.Load()) })
	for address, serve := range map[string]func(net.Conn){":4000": greetAndEcho, ":4001": answerLate, ":4002": sendZeros} {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			log.Fatal(err)
		}
		go func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					log.Fatal(err)
				}
				open.Add(1)
				go func() { serve(conn); _ = conn.Close(); open.Add(-1) }()
			}
		}()
	}
}

// greetAndEcho speaks first, echoes, and after the client's last byte says how many there were.
func greetAndEcho(conn net.Conn) {
	fmt.Fprintln(conn, "hello")
	if size, err := io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}, make([]byte, 64<<10)); err == nil {
		fmt.Fprintln(conn, size, "bytes")
	}
}

// answerLate answers each line after as many milliseconds as it says.
func answerLate(conn net.Conn) {
	for ms := 0; ; fmt.Fprintln(conn, "done") {
		if _, err := fmt.Fscanln(conn, &ms); err != nil {
			return
		}
		time.Sleep(time.Duration(ms) * time.Millisecond)
	}
}

// sendZeros sends until the client leaves.
func sendZeros(conn net.Conn) {
	for zeros, err := make([]byte, 256<<10), error(nil); err == nil; {
		_, err = conn.Write(zeros)
	}
}

var pool struct {
	sync.Mutex
	conns map[string]*bufio.ReadWriter
}

// pooled has another guestapp's port 4000 echo a word, over the one connection that it ever makes to it. It answers 418 if that fails.
func pooled(w http.ResponseWriter, r *http.Request) {
	pool.Lock()
	defer pool.Unlock()
	to := r.URL.Query().Get("to")
	if pool.conns[to] == nil {
		conn, err := net.Dial("tcp", to)
		if err != nil {
			http.Error(w, err.Error(), http.StatusTeapot)
			return
		} else if pool.conns == nil {
			pool.conns = map[string]*bufio.ReadWriter{}
		}
		pool.conns[to] = bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn))
		_, _ = pool.conns[to].ReadString('\n') // The echo meets any failure too.
	}
	fmt.Fprintln(pool.conns[to], r.URL.Query().Get("word"))
	_ = pool.conns[to].Flush()
	echo, err := pool.conns[to].ReadString('\n')
	if err != nil {
		http.Error(w, err.Error(), http.StatusTeapot)
		return
	}
	fmt.Fprint(w, echo[:len(echo)-1])
}
