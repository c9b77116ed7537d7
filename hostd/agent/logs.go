package agent

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
)

const maxLineBytes = 8 << 10

// logBuffer holds the services' output until the host collects it, and drops the oldest lines when it holds
// more than agentapi.MaxLogBatch.
type logBuffer struct {
	mu      sync.Mutex // guards all below
	lines   []sandbox.LogLine
	size    int
	dropped int
}

func sizeOfLine(line sandbox.LogLine) int { return len(line.Line) + agentapi.LogLineOverhead }

func (l *logBuffer) add(service, stream, text string) {
	line := sandbox.LogLine{Time: time.Now().UTC(), Service: service, Stream: stream, Line: text}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines, l.size = append(l.lines, line), l.size+sizeOfLine(line)
	for l.size > agentapi.MaxLogBatch {
		l.lines, l.size, l.dropped = l.lines[1:], l.size-sizeOfLine(l.lines[0]), l.dropped+1
	}
}

func (l *logBuffer) serveLines(w http.ResponseWriter, _ *http.Request) error {
	l.mu.Lock()
	lines, dropped := l.lines, l.dropped
	l.lines, l.size, l.dropped = nil, 0, 0
	l.mu.Unlock()
	if dropped > 0 {
		note := fmt.Sprintf("%d lines were dropped, because they came too fast", dropped)
		lines = slices.Insert(lines, 0, sandbox.LogLine{Time: lines[0].Time, Service: lines[0].Service, Stream: "system", Line: note})
	}
	return json.NewEncoder(w).Encode(lines)
}

// lineWriter cuts a stream into lines, and a long line into parts that each hold whole characters.
type lineWriter struct {
	emit func(string)
	rest []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	w.rest = append(w.rest, data...)
	for {
		line, rest, whole := bytes.Cut(w.rest, []byte("\n"))
		if len(line) > maxLineBytes {
			end := maxLineBytes
			for end > maxLineBytes-utf8.UTFMax && !utf8.RuneStart(line[end]) {
				end--
			}
			line, rest = line[:end], w.rest[end:]
		} else if !whole {
			return len(data), nil
		}
		w.emit(string(bytes.TrimSuffix(line, []byte("\r"))))
		w.rest = rest
	}
}

// flush emits a last line that has no newline.
func (w *lineWriter) flush() {
	if len(w.rest) > 0 {
		_, _ = w.Write([]byte("\n"))
	}
}
