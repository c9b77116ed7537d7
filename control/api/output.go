package api

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/danielgtaylor/huma/v2"
)

// marshal is huma's JSON encoder, except that it writes a command's output piece by piece. Escaping can turn one byte of
// output into six, which is too much to buffer.
func marshal(w io.Writer, value any) error {
	var result *resultView
	switch view := value.(type) {
	case resultView:
		result, value = &view, &view
	case runView:
		result, value = &view.Result, &view
	default:
		return huma.DefaultJSONFormat.Marshal(w, value)
	}
	// The two streams are the first fields of the result, and the result is the last field of a run's answer.
	const emptyStreams = `"stdout":"","stderr":""`
	streams := [2]string{result.Stdout, result.Stderr}
	result.Stdout, result.Stderr = "", ""
	frame, err := json.Marshal(value)
	if err != nil {
		return err
	}
	at := bytes.LastIndex(frame, []byte(emptyStreams))
	out := bufio.NewWriterSize(w, 32<<10)
	fmt.Fprintf(out, `%s"stdout":"`, frame[:at])
	writeEscaped(out, streams[0])
	fmt.Fprint(out, `","stderr":"`)
	writeEscaped(out, streams[1])
	fmt.Fprintf(out, "\"%s\n", frame[at+len(emptyStreams):])
	return out.Flush()
}

// writeEscaped writes the inside of a JSON string. out keeps any error.
func writeEscaped(out *bufio.Writer, text string) {
	const piece = 16 << 10
	var escaped bytes.Buffer
	encoder := json.NewEncoder(&escaped)
	for encoder.SetEscapeHTML(false); text != ""; escaped.Reset() {
		end := len(text)
		if end > piece {
			end = wholeCharacters([]byte(text[:piece]))
		}
		_ = encoder.Encode(text[:end]) // A string always encodes.
		_, _ = out.Write(escaped.Bytes()[1 : escaped.Len()-len("\"\n")])
		text = text[end:]
	}
}
