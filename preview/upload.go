package preview

import (
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// upload is a request body that survives a failed dial, after which the transport would close it.
type upload struct {
	body    io.Reader
	reading sync.Mutex // held during a Read, and guards over
	over    bool
	whole   atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	u.reading.Lock()
	defer u.reading.Unlock()
	if u.over {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := u.body.Read(p)
	if err != nil {
		u.whole.Store(true)
	}
	return n, err
}

func (u *upload) Close() error { return nil }

// closeIfUploading keeps a client from reusing a connection whose request may
// never be read to its end. In full duplex net/http leaves that to the handler.
func (x *exchange) closeIfUploading() {
	if x.upload != nil && !x.upload.whole.Load() && x.in.ProtoMajor == 1 {
		x.w.Header().Set("Connection", "close")
	}
}

// endUpload takes the body back from the transport, which may still be reading
// it if the app answered early. A handler must not return before that read does.
func (x *exchange) endUpload() {
	u := x.upload
	if u == nil || u.whole.Load() {
		return
	}
	if x.in.ProtoMajor > 1 {
		_ = x.in.Body.Close() // This ends a read in progress, and only this stream.
	}
	control := http.NewResponseController(x.w)
	if x.err == nil {
		_ = control.Flush() // The client may be waiting for the answer before it sends more.
	} else {
		x.closeIfUploading()
	}
	_ = control.SetReadDeadline(time.Now().Add(uploadLinger))
	u.reading.Lock()
	defer u.reading.Unlock()
	u.over = true
}

// uploadLinger is how long a client has to finish an upload that the app has stopped reading.
const uploadLinger = 2 * time.Second
