package session

import (
	"bytes"
	"encoding/json"
	"io"
	"testing"
	"testing/synctest"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

func TestLargeAnswersWaitForRoomAndLeaveSomeForOtherWorkspaces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		edge := New(Config{})
		large, _ := json.Marshal(sandbox.ExecResult{Stdout: make([]byte, sandbox.MaxExecOutput)})
		held := make(chan *Session, 16)
		start := func(workspace string, answer []byte) {
			c := &Session{edge: edge, key: control.Key{Workspace: workspace}}
			go func() {
				if c.decodeAnswer(t.Context(), io.NopCloser(bytes.NewReader(answer)), new(json.RawMessage)) == nil {
					held <- c
				}
			}()
			synctest.Wait()
		}
		want := func(what string, count int) {
			t.Helper()
			if synctest.Wait(); len(held) != count {
				t.Fatalf("%s: %d answers are held, want %d", what, len(held), count)
			}
		}
		for range 5 {
			start("slow", large)
		}
		want("of one workspace", 3)
		start("slow", []byte("{}"))
		start("other", large)
		want("with a small one and another workspace's", 5)
		(<-held).Close()
		want("once one is delivered", 5)
	})
}
