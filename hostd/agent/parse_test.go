package agent

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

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
	for _, line := range []string{"A=1 app", "app $A", "app; other", "app *", "app ~", "app 'a b", `app "a b"`, `app a\ b`, `app \`, "app\nother", "app > log", "app # note", "exec ", "app a\u00a0b"} {
		if got := plainWords(line); !slices.Equal(got, shellLine(line)) {
			t.Errorf("%q became %q", line, got)
		}
	}
}

// The shell is the judge of a line that skips it.
func FuzzPlainWords(f *testing.F) {
	f.Add(`exec app -x 'a b' ''  'it'\''s' a'$b'c`)
	f.Fuzz(func(t *testing.T, line string) {
		words := plainWords(line)
		if slices.Equal(words, shellLine(line)) || strings.Contains(line, "\x00") || !utf8.ValidString(line) {
			return
		}
		// plainWords has accepted the line, and with an empty PATH a mistake in it can start no program.
		shell := exec.Command("/bin/sh", "-c", `printf '%s\0' `+strings.TrimPrefix(line, "exec "))
		shell.Dir, shell.Env = t.TempDir(), []string{"PATH=/nonexistent"}
		if out, err := shell.Output(); err != nil || string(out) != strings.Join(words, "\x00")+"\x00" {
			t.Errorf("%q became %q; the shell says %q, %v", line, words, out, err)
		}
	})
}

func FuzzExecLineNeedsNoShell(f *testing.F) {
	f.Add("it's a", "", "$HOME\n\\")
	f.Fuzz(func(t *testing.T, a, b, c string) {
		words := []string{"/my app", a, b, c}
		if got := plainWords(sandbox.ExecLine(words)); utf8.ValidString(a+" "+b+" "+c) && !slices.Equal(got, words) {
			t.Errorf("%q became %q", words, got)
		}
	})
}
