// Command guestapp is the app that the black-box tests and benchmarks run in sandboxes.
package main

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/net/netutil"

	"github.com/rouse-proxy/rouse/internal/durable"
)

var (
	count atomic.Int64

	mu   sync.Mutex
	seen = map[string]int{}
	hog  [][]byte
)

func main() {
	listen := flag.String("listen", ":3000", "address")
	delay := flag.Duration("delay", 0, "wait before listening")
	small := flag.Bool("small", false, "serve one connection at a time")
	scripted := flag.Bool("scripted", false, "answer with the bytes that each request asks for")
	tcp := flag.Bool("tcp", false, "also serve ports 4000 to 4002, which do not speak HTTP")
	flag.StringVar(&fileRoot, "root", "/work", "the folder of /file")
	flag.Parse()
	time.Sleep(*delay)
	for pattern, serve := range map[string]http.HandlerFunc{
		"/hello": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello", os.Getenv("NAME")) },
		"/count": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, count.Add(1)) },
		"/exit":  func(http.ResponseWriter, *http.Request) { os.Exit(1) },
		"/now":   func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, time.Now().Format(time.RFC3339Nano)) },
		"/fetch": fetch, "/answer": answer, "/sign-on": signOn, "/cors": cors, "/crowd": crowd,
		"/slow": slow, "/once": once, "/seen": listSeen, "/stream": stream, "/echo": echo,
		"/ws": socket, "/request": describe, "/write": write, "/hog": allocate, "/journal": journal, "/ledger": ledger, "/file": fileOperation, "/pooled": pooled, "/append": appendLine,
	} {
		http.HandleFunc(pattern, serve)
	}
	if *tcp {
		serveTCP()
	}
	if *scripted {
		log.Fatal(serveScripts(*listen))
	}
	if *small {
		log.Fatal(serveSmall())
	}
	log.Fatal(http.ListenAndServe(*listen, nil))
}

func number(r *http.Request, name string) int {
	n, _ := strconv.Atoi(r.URL.Query().Get(name))
	return n
}

func sleep(r *http.Request) { time.Sleep(time.Duration(number(r, "ms")) * time.Millisecond) }

func note(r *http.Request) {
	mu.Lock()
	defer mu.Unlock()
	seen[r.URL.Query().Get("id")]++
}

func slow(w http.ResponseWriter, r *http.Request) {
	note(r)
	sleep(r)
	fmt.Fprint(w, "done")
}

// once notes the request's ID, and `whole` if all its body came,
// and answers with the size and digest of its body.
func once(w http.ResponseWriter, r *http.Request) {
	note(r)
	hash := sha256.New()
	size, err := io.Copy(hash, r.Body)
	if whole := r.URL.Query().Get("whole"); whole != "" && err == nil {
		mu.Lock()
		seen[whole]++
		mu.Unlock()
	}
	fmt.Fprintf(w, "%d %x", size, hash.Sum(nil))
}

func listSeen(w http.ResponseWriter, _ *http.Request) {
	mu.Lock()
	defer mu.Unlock()
	_ = json.NewEncoder(w).Encode(seen)
}

// stream sends n pieces, ms apart: events, or with size a download of known length.
func stream(w http.ResponseWriter, r *http.Request) {
	n, size := number(r, "n"), number(r, "size")
	if size > 0 {
		w.Header().Set("Content-Length", strconv.Itoa(n*size))
	} else {
		w.Header().Set("Content-Type", "text/event-stream")
	}
	for i := range n {
		if size > 0 {
			fmt.Fprint(w, strings.Repeat("x", size))
		} else {
			fmt.Fprintf(w, "data: %d\n\n", i)
		}
		_ = http.NewResponseController(w).Flush()
		sleep(r)
	}
}

func echo(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).EnableFullDuplex()
	_, _ = io.Copy(w, r.Body)
}

// socket echoes each message after the number of messages so far.
func socket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow(); note(r) }()
	conn.SetReadLimit(-1)
	go func() {
		for every := time.Duration(number(r, "ping")) * time.Millisecond; every > 0 && conn.Ping(r.Context()) == nil; {
			time.Sleep(every)
		}
	}()
	for n := 1; ; n++ {
		kind, data, err := conn.Read(r.Context())
		if code := websocket.CloseStatus(err); code != -1 && r.URL.Query().Has("closes") {
			mu.Lock()
			seen[fmt.Sprint("closed with ", int(code))]++
			mu.Unlock()
		}
		if err != nil || conn.Write(r.Context(), kind, fmt.Appendf(nil, "%d %s", n, data)) != nil {
			return
		}
	}
}

// answer has the headers that its query gives, apart from status and body.
func answer(w http.ResponseWriter, r *http.Request) {
	maps.Copy(w.Header(), r.URL.Query())
	delete(w.Header(), "status")
	delete(w.Header(), "body")
	w.WriteHeader(max(number(r, "status"), http.StatusOK))
	fmt.Fprint(w, r.URL.Query().Get("body"))
}

// signOn redirects to the address in a file.
func signOn(w http.ResponseWriter, r *http.Request) {
	address, _ := os.ReadFile("/sign-on")
	http.Redirect(w, r, string(address), http.StatusFound)
}

func cors(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
	w.Header().Set("Access-Control-Allow-Credentials", "true")
	fmt.Fprint(w, r.Method)
}

var arrived atomic.Int64

// crowd answers nobody until the given number have come.
func crowd(_ http.ResponseWriter, r *http.Request) {
	for arrived.Add(1); arrived.Load() < int64(number(r, "until")); {
		time.Sleep(10 * time.Millisecond)
	}
}

// serveSmall takes one connection at a time, and has room for five more, as Python's http.server does.
func serveSmall() error {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err = errors.Join(err, syscall.Bind(fd, &syscall.SockaddrInet4{Port: 3000}), syscall.Listen(fd, 5)); err != nil {
		return err
	}
	listener, err := net.FileListener(os.NewFile(uintptr(fd), "listener"))
	if err != nil {
		return err
	}
	server := new(http.Server)
	server.SetKeepAlivesEnabled(false)
	return server.Serve(netutil.LimitListener(listener, 1))
}

func describe(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // The trailer follows it.
	from, _, _ := net.SplitHostPort(r.RemoteAddr)
	to, _, _ := net.SplitHostPort(r.Context().Value(http.LocalAddrContextKey).(net.Addr).String())
	_ = json.NewEncoder(w).Encode(map[string]any{"host": r.Host, "uri": r.RequestURI, "header": r.Header, "trailer": r.Trailer, "from": from, "to": to})
}

// write stores the body as an app that cares would: synced before it answers.
func write(w http.ResponseWriter, r *http.Request) {
	if _, err := durable.Write(r.URL.Query().Get("path"), r.Body, 0o644, nil); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

// journal adds n to a file, and once that is synced answers with the whole file.
func journal(w http.ResponseWriter, r *http.Request) {
	mu.Lock()
	defer mu.Unlock()
	text, err := os.ReadFile("/journal")
	if text = fmt.Append(text, " ", number(r, "n")); err == nil {
		_, err = durable.Write("/journal", bytes.NewReader(text), 0o644, nil)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_, _ = w.Write(text)
}

// appendLine adds the body to a file after a wait, and syncs it.
func appendLine(w http.ResponseWriter, r *http.Request) {
	sleep(r)
	text, _ := io.ReadAll(r.Body) // A cut body shows in the file.
	file, err := os.OpenFile(r.URL.Query().Get("path"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err == nil {
		_, err = file.Write(text)
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

// allocate fills mb more megabytes, and answers with a digest of all that it holds.
func allocate(w http.ResponseWriter, r *http.Request) {
	mu.Lock()
	defer mu.Unlock()
	for range number(r, "mb") {
		block := make([]byte, 1<<20)
		_, _ = rand.Read(block)
		hog = append(hog, block)
	}
	for n, count := 0, number(r, "change"); n < count; n++ {
		_, _ = rand.Read(hog[n*len(hog)/count])
	}
	hash := sha256.New()
	for _, block := range hog {
		hash.Write(block)
	}
	fmt.Fprintf(w, "%x", hash.Sum(nil))
}

// fetch passes on the page of another server, and answers 418 if it cannot get it.
func fetch(w http.ResponseWriter, r *http.Request) {
	client := http.Client{Timeout: time.Duration(cmp.Or(number(r, "ms"), 3000)) * time.Millisecond, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Get("http://" + r.URL.Query().Get("from"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusTeapot)
		return
	}
	defer resp.Body.Close()
	_, _ = io.Copy(w, resp.Body)
}
