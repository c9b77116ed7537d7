package tcpgate

import (
	"bufio"
	"io"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

const (
	tlsRequest    = "\x00\x00\x00\x08\x04\xd2\x16\x2f"
	gssRequest    = "\x00\x00\x00\x08\x04\xd2\x16\x30"
	cancelRequest = "\x00\x00\x00\x10\x04\xd2\x16\x2epid.key."
	startup       = "\x00\x00\x00\x10\x00\x03\x00\x00user\x00a\x00\x00"
	hello         = "\x16\x03\x01 and the rest of a handshake"
)

// opening is what came of a client's first bytes. rest is what is left for TLS, if the client was accepted.
type opening struct {
	answers    string
	isPostgres bool
	rest       string
}

func open(t *testing.T, client io.Reader) opening {
	reader, answers := bufio.NewReaderSize(client, 16), new(strings.Builder)
	isPostgres, err := negotiate(reader, answers)
	rest, _ := io.ReadAll(reader)
	if err != nil {
		if rest = nil; !sandbox.Is(err, sandbox.CodeInvalid) {
			t.Errorf("the refusal is %v", err)
		}
	}
	return opening{answers.String(), isPostgres, string(rest)}
}

var openings = map[string]opening{
	hello:                           {"", false, hello},
	tlsRequest + hello:              {"S", true, hello},
	gssRequest + tlsRequest + hello: {"NS", true, hello},
	startup:                         {"", true, ""},
	gssRequest + startup:            {"N", true, ""},
	tlsRequest + startup:            {"S", true, ""},
	tlsRequest:                      {"S", true, ""},
	tlsRequest + tlsRequest + hello: {"S", true, ""},
	tlsRequest + gssRequest + hello: {"S", true, ""},
	gssRequest + gssRequest + hello: {"N", true, ""},
	cancelRequest:                   {},
	tlsRequest[:7]:                  {},
	"":                              {},
	"GET / HTTP/1.1\r\n\r\n":        {},
	"\x00\x00\x00\x09" + tlsRequest[4:] + hello: {},
}

func TestOnlyTLSOrPostgresAskingForItIsAccepted(t *testing.T) {
	for sent, want := range openings {
		if got := open(t, strings.NewReader(sent)); got != want {
			t.Errorf("%q: got %#v, want %#v", sent, got, want)
		}
	}
}

func FuzzNegotiate(f *testing.F) {
	for sent := range openings {
		f.Add(sent)
	}
	inOrder, requests := regexp.MustCompile(`^N?S?$`), strings.NewReplacer("N", gssRequest, "S", tlsRequest)
	f.Fuzz(func(t *testing.T, sent string) {
		got := open(t, strings.NewReader(sent))
		if slowly := open(t, iotest.OneByteReader(strings.NewReader(sent))); slowly != got {
			t.Errorf("at once: %#v; byte by byte: %#v", got, slowly)
		}
		rest, wasAsked := strings.CutPrefix(sent, requests.Replace(got.answers))
		if !wasAsked || !inOrder.MatchString(got.answers) || got.rest != "" && (got.rest != rest || rest[0] != tlsHandshakeRecordType) {
			t.Errorf("got %#v", got)
		}
	})
}
