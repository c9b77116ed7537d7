package e2e

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

// wire is a proxy in front of `guestapp -scripted`.
type wire struct{ address, host string }

func startScripted(t *testing.T) wire {
	up := rig.StartUp(t)
	s := up.CreateApp()
	s.Serve("exec /app -scripted")
	rig.Eventually(t, "the scripted app answers", func() bool { return s.Get("/").Header.Get("Served-Before") != "" })
	return wire{up.Address, strings.TrimPrefix(s.URL(3000, ""), "http://")}
}

func startStockProxy(t *testing.T, host string) wire {
	app, stock := rig.Address(), wire{rig.Address(), host}
	rig.Start(t, nil, rig.Path(".tools/guestapp"), "-scripted", "-listen", app)
	config := filepath.Join(t.TempDir(), "stock.json")
	rig.Must(t, os.WriteFile(config, fmt.Appendf(nil, `{"admin": {"disabled": true}, "apps": {"http": {"servers": {"stock": {
		"listen": [%q], "automatic_https": {"disable": true}, "routes": [{"handle": [{"handler": "reverse_proxy",
		"upstreams": [{"dial": %q}], "transport": {"protocol": "http", "compression": false}}]}]}}}}}`, stock.address, app), 0o600))
	rig.Start(t, nil, rig.Path("bin/rouse"), "run", "--config", config)
	client := rig.NewClient(t, stock.address)
	rig.Eventually(t, "Caddy proxies", func() bool { return client.Do(client.Request("GET", "http://"+host, nil)).Status == 200 })
	return stock
}

// exchange sends a request, in which HOST stands for the host, and describes all that comes back.
func (w wire) exchange(t *testing.T, request, script string) (description, body string, header http.Header) {
	t.Helper()
	conn, err := net.Dial("tcp", w.address)
	rig.Must(t, err)
	defer conn.Close()
	rig.Must(t, conn.SetDeadline(time.Now().Add(isolated.Stretch(time.Minute))))
	line, rest, _ := strings.Cut(request, "\r\n")
	if script != "" {
		line += "\r\nScript: " + strconv.Quote(script)
	}
	go fmt.Fprint(conn, strings.ReplaceAll(line+"\r\nHost: HOST\r\n", "HOST", w.host), rest)
	method, _, _ := strings.Cut(line, " ")
	var last *http.Response
	for reader := bufio.NewReader(conn); last == nil || last.StatusCode < 200; {
		if last, err = http.ReadResponse(reader, &http.Request{Method: method}); err != nil {
			return description + "cut\n", "", nil
		}
		data, err := io.ReadAll(last.Body)
		_, body = last.Body.Close(), string(data)
		// Caddy's proxy names itself, and the clock moves.
		last.Header.Del("Via")
		last.Header.Del("Date")
		last.Header["Server"] = slices.DeleteFunc(append(last.Header["Server"], "Caddy"), func(name string) bool { return name == "Caddy" })
		description += fmt.Sprintf("%s %s %q %v\nbody: %d %x\ntrailer: %q\n", last.Proto, last.Status, last.Header, last.TransferEncoding, len(data), sha256.Sum256(data), last.Trailer)
		if err != nil {
			return description + "cut\n", body, nil
		}
	}
	return description, body, last.Header
}

// followUp is never repeated by a proxy, so a spoiled connection shows.
const followUp = "POST /last HTTP/1.1\r\nContent-Length: 1\r\n\r\n."

// seen returns the last scripted request as the app got it, and whether this question came on a kept connection.
func (w wire) seen(t *testing.T) (request string, kept bool) {
	t.Helper()
	description, body, header := w.exchange(t, followUp, "")
	if header.Get("Served-Before") == "" {
		t.Fatalf("the next request got %s%s", description, body)
	}
	lines := slices.DeleteFunc(strings.Split(body, "\r\n"), func(line string) bool { return strings.HasPrefix(line, "Via: ") })
	return strings.Join(lines, "\n"), header.Get("Served-Before") != "0"
}

const (
	plainGet    = "GET / HTTP/1.1\r\n\r\n"
	okHead      = "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n"
	okAnswer    = okHead + "Content-Length: 2\r\n\r\nok"
	chunkedHead = okHead + "Transfer-Encoding: chunked\r\n"
)

func TestOddButLegalMessagesPassAsThroughCaddysProxy(t *testing.T) {
	t.Parallel()
	ours := startScripted(t)
	stock := startStockProxy(t, ours.host)
	requests := map[string]string{
		"dots and slashes":       "GET //a%2Fb/%7e/./c/../d;e=1 HTTP/1.1\r\n\r\n",
		"an unparsable query":    "GET /?a=%zz&b;c=1&&=&d HTTP/1.1\r\n\r\n",
		"an empty query":         "GET /? HTTP/1.1\r\n\r\n",
		"an absolute target":     "GET http://HOST/a?b HTTP/1.1\r\n\r\n",
		"HTTP/1.0":               "GET / HTTP/1.0\r\n\r\n",
		"an unknown method":      "PURGE / HTTP/1.1\r\n\r\n",
		"odd headers":            "GET / HTTP/1.1\r\nx-a: 1\r\nX-A:2\r\nEmpty:\r\nLatin: \xe9\r\nFolded: a\r\n b\r\nCookie: a=1;b\r\nCookie: c\r\n\r\n",
		"a long header":          "GET / HTTP/1.1\r\nLong: " + strings.Repeat("x", 12000) + "\r\n\r\n",
		"hop-by-hop headers":     "GET / HTTP/1.1\r\nConnection: close, X-Hop\r\nX-Hop: 1\r\nKeep-Alive: 5\r\nProxy-Connection: a\r\nProxy-Authorization: b\r\nTE: gzip, trailers\r\n\r\n",
		"forged forwarding":      "GET / HTTP/1.1\r\nX-Forwarded-For: 203.0.113.9\r\nX-Forwarded-Proto: https\r\nX-Forwarded-Host: other\r\n\r\n",
		"a client's own choices": "GET / HTTP/1.1\r\nUser-Agent: a/1\r\nAccept-Encoding: br\r\nRange: bytes=0-0\r\n\r\n",
		"a GET with a body":      "GET / HTTP/1.1\r\nContent-Length: 3\r\n\r\nabc",
		"a POST with no length":  "POST / HTTP/1.1\r\n\r\n",
		"an empty PUT":           "PUT / HTTP/1.1\r\nContent-Length: 0\r\n\r\n",
		"a request in a body":    "POST / HTTP/1.1\r\nContent-Length: 18\r\n\r\n" + plainGet,
		"a large body":           "POST / HTTP/1.1\r\nContent-Length: 3000000\r\n\r\n" + strings.Repeat("\x00\r\n", 1000000),
		"chunks with extensions": "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;a=b\r\nx\r\n00A\r\n0123456789\r\n0\r\n\r\n",
		"no chunk":               "DELETE / HTTP/1.1\r\nTransfer-Encoding: Chunked\r\n\r\n0\r\n\r\n",
		"chunks and a length":    "POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nxy\r\n0\r\n\r\n",
	}
	answers := map[string]string{
		"an answer in pieces":     "HTTP/1.1 2|~|00 OK\r\nContent-Type: a/b\r\nContent-Len|~|gth: 2\r\n\r|~|\no|~|k",
		"bare line feeds":         "HTTP/1.1 200 OK\nContent-Type: a/b\nContent-Length: 2\n\nok",
		"an unknown status":       "HTTP/1.1 599\r\nContent-Length: 0\r\n\r\n",
		"odd answer headers":      okHead + "set-cookie: a=1\r\nSet-Cookie: b=2\r\nEmpty:\r\nFolded: a\r\n\tb\r\nLatin: \xe9\r\nServer: app\r\nContent-Length: 0\r\nContent-Length: 0\r\n\r\n",
		"a long answer header":    okHead + "Long: |*100000|\r\nContent-Length: 0\r\n\r\n",
		"hop-by-hop in an answer": okHead + "Connection: X-Hop\r\nX-Hop: 1\r\nKeep-Alive: timeout=5\r\nProxy-Authenticate: a\r\nContent-Length: 0\r\n\r\n",
		"a large answer":          okHead + "Content-Length: 3000000\r\n\r\n|*3000000",
		"an answer up to a close": okHead + "\r\nsome|~|more|$",
		"an HTTP/1.0 answer":      "HTTP/1.0 200 OK\r\nContent-Type: a/b\r\nContent-Length: 2\r\n\r\nok|$",
		"an announced close":      okHead + "Connection: close\r\nContent-Length: 2\r\n\r\nok|~|$",
		"chunks":                  chunkedHead + "\r\n1;a=b\r\nx\r\n|~|00A\r\n0123456789\r\n0\r\n\r\n",
		"trailers":                chunkedHead + "Trailer: Sum\r\n\r\n1\r\nx\r\n0\r\nSum: 1\r\n\r\n",
		"unannounced trailers":    chunkedHead + "\r\n1\r\nx\r\n0\r\nSum: 1\r\n\r\n",
		"an encoded answer":       okHead + "Content-Encoding: gzip\r\nContent-Length: 3\r\n\r\n\x1f\x8b\x08",
		"early hints":             "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 102 Processing\r\n\r\n|~|" + okAnswer,
		"no content":              "HTTP/1.1 204 No Content\r\n\r\n",
		"not modified":            "HTTP/1.1 304 Not Modified\r\nETag: \"a\"\r\nContent-Length: 9\r\n\r\n",
		"a redirect":              "HTTP/1.1 308 Elsewhere\r\nLocation: ../a b\r\nContent-Length: 0\r\n\r\n",
	}
	cases := map[string][2]string{
		"HEAD":          {"HEAD / HTTP/1.1\r\n\r\n", okHead + "Content-Length: 9\r\n\r\n"},
		"chunks to 1.0": {"GET / HTTP/1.0\r\n\r\n", answers["chunks"]},
	}
	for name, request := range requests {
		cases[name] = [2]string{request, okAnswer}
	}
	for name, script := range answers {
		cases[name] = [2]string{plainGet, script}
	}
	reused := 0
	for name, c := range cases {
		var sides [2]string
		for i, side := range []wire{stock, ours} {
			answer, _, _ := side.exchange(t, c[0], c[1])
			request, kept := side.seen(t)
			if !strings.Contains(request, strconv.Quote(c[1])) || strings.HasSuffix(answer, "cut\n") {
				t.Errorf("%s did not go through side %d: %s", name, i, answer)
			}
			if sides[i] = request + "\n\n" + answer; kept && side == ours {
				reused++
			}
		}
		if sides[0] != sides[1] {
			t.Errorf("%s\nthrough Caddy's proxy:\n%.2000s\nthrough Rouse:\n%.2000s", name, sides[0], sides[1])
		}
	}
	if reused == 0 {
		t.Error("no connection was used twice, so the pool went untested")
	}
}

func TestMalformedAnswerCannotPoisonAPooledConnection(t *testing.T) {
	t.Parallel()
	ours := startScripted(t)
	const forged = okHead + "Content-Length: 6\r\n\r\nforged"
	for name, c := range map[string]struct{ request, script, want string }{
		"two answers":                    {plainGet, okAnswer + forged, "200 OK"},
		"a length too short":             {plainGet, okHead + "Content-Length: 1\r\n\r\nok" + forged, "200 OK"},
		"a length too long":              {plainGet, okHead + "Content-Length: 3\r\n\r\nok|$", "cut"},
		"bytes after the chunks":         {plainGet, chunkedHead + "\r\n0\r\n\r\n" + forged, "200 OK"},
		"chunks and a length":            {plainGet, chunkedHead + "Content-Length: 99\r\n\r\n0\r\n\r\n" + forged, "200 OK"},
		"a broken chunk":                 {plainGet, chunkedHead + "\r\n1\r\nxx\r\n|~|" + forged, "cut"},
		"a late body after HEAD":         {"HEAD / HTTP/1.1\r\n\r\n", okHead + "\r\n|~|" + forged, "200 OK"},
		"a late body after 204":          {plainGet, "HTTP/1.1 204 None\r\nContent-Length: 70\r\n\r\n|~|" + forged, "204"},
		"late chunks after 304":          {plainGet, "HTTP/1.1 304 Same\r\nTransfer-Encoding: chunked\r\n\r\n|~|" + forged, "304"},
		"two lengths":                    {plainGet, okHead + "Content-Length: 0\r\nContent-Length: 70\r\n\r\n|~|" + forged, "502"},
		"a negative length":              {plainGet, okHead + "Content-Length: -1\r\n\r\n|~|" + forged, "502"},
		"an unknown coding":              {plainGet, okHead + "Transfer-Encoding: gzip\r\n\r\n|~|" + forged, "502"},
		"no status line":                 {plainGet, "hello\r\n\r\n|~|" + forged, "502"},
		"a status below 100":             {plainGet, "HTTP/1.1 099 Low\r\n\r\n|~|" + forged, "502"},
		"an unasked switch":              {plainGet, "HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n|~|" + forged, "502"},
		"a control character":            {plainGet, okHead + "A: \x00\r\n\r\n|~|" + forged, "502"},
		"a header past the limit":        {plainGet, okHead + "Long: |*300000|\r\nContent-Length: 0\r\n\r\n|~|" + forged, "502"},
		"an answer with the body unread": {"POST / HTTP/1.1\r\nContent-Length: 99\r\n\r\nsome", okAnswer + "|<|" + forged, "200 OK"},
	} {
		ours.seen(t) // There is now a connection to spoil.
		if answer, body, _ := ours.exchange(t, c.request, c.script); !strings.Contains(answer, c.want) || strings.Contains(body, "forged") {
			t.Errorf("%s: got %.500s%.200s; want %s", name, answer, body, c.want)
		}
		if request, _ := ours.seen(t); !strings.Contains(request, strconv.Quote(c.script)) {
			t.Errorf("%s: the next request got %.500q", name, request)
		}
	}
}
