package api

import (
	"net/http"
	"strings"
)

// utf8Writer names the encoding of every answer that is text. Without a charset, some clients assume Latin-1.
type utf8Writer struct{ http.ResponseWriter }

func (w utf8Writer) WriteHeader(status int) {
	w.nameEncoding()
	w.ResponseWriter.WriteHeader(status)
}

func (w utf8Writer) Write(data []byte) (int, error) {
	w.nameEncoding()
	return w.ResponseWriter.Write(data)
}

func (w utf8Writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w utf8Writer) nameEncoding() {
	if kind := w.Header().Get("Content-Type"); strings.HasSuffix(kind, "json") || kind == eventStream {
		w.Header().Set("Content-Type", kind+"; charset=utf-8")
	}
}
