package preview

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rouse-proxy/rouse/internal/client"
)

// upload is a request body that survives a failed dial, after which the transport would close it.
type upload struct {
	body *client.Body
	// checkClient is called before the last bytes are sent, because the client's hang-up is seen only
	// after its whole body has been read.
	checkClient func() error
	reading     sync.Mutex // held during a Read, and guards over
	over        bool
	// stream is the client's body over HTTP/2 or HTTP/3, where closing it ends only one stream of the connection.
	stream       io.Closer
	begun, whole atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	u.reading.Lock()
	defer u.reading.Unlock()
	if u.over {
		return 0, http.ErrBodyReadAfterClose
	}
	u.begun.Store(true)
	n, err := u.body.Read(p)
	if errors.Is(err, io.EOF) {
		if left := u.checkClient(); left != nil {
			return 0, left
		}
	}
	if err != nil {
		u.whole.Store(true)
	}
	return n, err
}

// Close interrupts a read in progress, but only over HTTP/2 or HTTP/3, where that ends just one stream. An HTTP/2 answer
// is not complete until that read has ended.
func (u *upload) Close() error {
	if u.stream != nil && u.begun.Load() {
		return u.stream.Close()
	}
	return nil
}

// dropEmptyBody finds out whether a GET over HTTP/3 has a body, which only reading can tell. The pool can repeat
// only a request that has no body.
func (x *exchange) dropEmptyBody() {
	if x.in.ProtoMajor != 3 || x.in.ContentLength >= 0 || !slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions}, x.in.Method) {
		return
	}
	in, body := *x.in.Request, bufio.NewReaderSize(x.in.Body, 16)
	in.Body = struct {
		io.Reader
		io.Closer
	}{body, x.in.Body}
	if _, err := body.Peek(1); errors.Is(err, io.EOF) {
		in.ContentLength, in.Body = 0, http.NoBody
	}
	x.in.Request = &in
}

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
	_ = u.Close() // The rest of the body is not wanted.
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
