package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/danielgtaylor/huma/v2"
	"golang.org/x/sync/semaphore"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

func TestOutputIsWrittenInPiecesAsJSONWouldWhole(t *testing.T) {
	text := strings.Repeat("é\x00\"<\xff✅", 9000)
	result := resultView{Stdout: text, Stderr: `"stdout":"","stderr":""`, Truncated: true}
	for _, value := range []any{result, runView{sandboxView{Metadata: map[string]string{"stdout": "", "stderr": ""}}, result}} {
		var got, want bytes.Buffer
		if err := errors.Join(marshal(&got, value), huma.DefaultJSONFormat.Marshal(&want, value)); err != nil || got.String() != want.String() {
			t.Errorf("%v: got %.200s, want %.200s", err, &got, &want)
		}
	}
}

func TestLargeAnswersWaitForRoomAndLeaveSomeForOtherWorkspaces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &api{budget: budget{edge: semaphore.NewWeighted(edgeBudget)}}
		large, _ := json.Marshal(sandbox.ExecResult{Stdout: make([]byte, sandbox.MaxExecOutput)})
		held := make(chan *call, 16)
		start := func(workspace string, answer []byte) {
			c := &call{caller: caller{key: control.Key{Workspace: workspace}}}
			go func() {
				if a.decodeAnswer(context.WithValue(t.Context(), callKey{}, c), io.NopCloser(bytes.NewReader(answer)), new(json.RawMessage)) == nil {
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
		(<-held).share.shrinkTo(0)
		want("once one is delivered", 5)
	})
}
