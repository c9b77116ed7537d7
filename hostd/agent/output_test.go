package agent

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

func FuzzLineWriter(f *testing.F) {
	f.Add("one\r\n\ntwo", uint8(3), uint16(1))
	f.Add("€", uint8(255), uint16(9000))
	f.Fuzz(func(t *testing.T, part string, step uint8, repeat uint16) {
		text := strings.Repeat(part[:min(len(part), 16)], int(repeat))
		var joined strings.Builder
		w := lineWriter{emit: func(line string) {
			if joined.WriteString(line); len(line) > maxLineBytes || strings.Contains(line, "\n") || utf8.ValidString(text) && !utf8.ValidString(line) {
				t.Fatalf("a bad line of %d bytes", len(line))
			}
		}}
		for rest := text; rest != ""; rest = rest[min(int(step)+1, len(rest)):] {
			_, _ = w.Write([]byte(rest[:min(int(step)+1, len(rest))]))
		}
		w.flush()
		if bare := strings.NewReplacer("\r", "", "\n", ""); bare.Replace(joined.String()) != bare.Replace(text) {
			t.Fatal("text was lost")
		}
	})
}

func FuzzParseStat(f *testing.F) {
	f.Add("a) S 9 9 9 (b")
	f.Fuzz(func(t *testing.T, name string) {
		parseStat(name)
		if parent, session := parseStat("5 (" + name + ") S 2 3 4 0"); parent != 2 || session != 4 {
			t.Fatalf("got %d and %d", parent, session)
		}
	})
}

func TestStuckReaderHoldsACommandUpOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, unstick := newBacklog(), make(chan struct{})
		var got []sandbox.Output
		go b.replay(t.Context(), 0, func(output sandbox.Output) error {
			<-unstick
			got = append(got, output)
			return nil
		})
		synctest.Wait()
		began := time.Now()
		for range 3 * backlogBytes / pieceBytes {
			b.writer(sandbox.Stdout)(make([]byte, pieceBytes))
		}
		b.close(sandbox.Exit{ExitCode: 1})
		close(unstick)
		synctest.Wait()
		if time.Since(began) != readerPatience || got[1].Offset != 2*backlogBytes || got[len(got)-1].Exit == nil {
			t.Fatalf("held up for %v, and resumed at %d", time.Since(began), got[1].Offset)
		}
	})
}
