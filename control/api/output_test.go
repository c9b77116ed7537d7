package api

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2"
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
