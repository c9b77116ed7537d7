package agent

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

const tcpTable = `  sl  local_address rem_address   st tx_queue rx_queue
   0: 00000000:03FD 00000000:0000 0A 00000000:00000000
   1: 0100007F:1F90 00000000:0000 0A 00000000:00000000
   2: 020000C0:0BB9 010000C0:D431 01 00000000:00000000
   0: 00000000000000000000000001000000:1F90 00000000000000000000000000000000:0000 0A 00000000:00000000
   1: 00000000000000000000000000000000:0050 00000000000000000000000000000000:0000 0A 00000000:00000000
`

func TestListeningPortsLeaveOutTheAgentAndConnections(t *testing.T) {
	if got := fmt.Sprint(parseListeners(tcpTable), portsOf(parseListeners(tcpTable))); got != "[127.0.0.1:8080 [::1]:8080 [::]:80] [80 8080]" {
		t.Errorf("got %v", got)
	}
}

func FuzzParseListening(f *testing.F) {
	f.Add(tcpTable)
	f.Fuzz(func(t *testing.T, table string) {
		for _, port := range portsOf(parseListeners(table)) {
			if err := sandbox.CheckPort("port", port); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestOnlyPlainLinesSkipTheShell(t *testing.T) {
	if got := plainWords("exec /app  --listen=:80 a,b"); !slices.Equal(got, []string{"/app", "--listen=:80", "a,b"}) {
		t.Errorf("got %q", got)
	}
	for _, line := range []string{"A=1 app", "app $A", "app; other", "app *", "app ~", "app 'a b'", "app\nother", "app > log", "app # note", "exec ", "app a\u00a0b"} {
		if got := plainWords(line); !slices.Equal(got, shellLine(line)) {
			t.Errorf("%q became %q", line, got)
		}
	}
}

func FuzzPlainWords(f *testing.F) {
	f.Add("exec app -x")
	f.Fuzz(func(t *testing.T, line string) {
		if words := plainWords(line); !slices.Equal(words, shellLine(line)) && strings.ContainsAny(line, "|&;<>()$`\\\"'*?[#~!{\t\n") {
			t.Errorf("%q became %q", line, words)
		}
	})
}
