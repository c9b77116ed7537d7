package relays

import (
	"bytes"
	"encoding/binary"
	"sync"
	"time"
)

// answers follows whether a TCP client is waiting for its app. In general it is if it has spoken last. PostgreSQL can send
// notices and rows in the middle of a long query, so on a connection that began as its do, only ReadyForQuery is an answer.
type answers struct {
	mu    sync.Mutex // guards all below
	asked time.Time
	// reads counts the client's first reads.
	reads      int
	isPostgres bool
	ended      bool
	// tail has the app's last bytes.
	tail []byte
}

// readyForQuery is all of that message but its last byte, which is the state of the transaction.
var readyForQuery = []byte("Z\x00\x00\x00\x05")

func (a *answers) fromClient(data []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	// A StartupMessage has its length and the major version 3. A request for GSSAPI and one for TLS may come before it.
	if a.reads < 3 {
		a.reads++
		a.isPostgres = a.isPostgres || len(data) > 8 && int(binary.BigEndian.Uint32(data)) == len(data) && binary.BigEndian.Uint16(data[4:]) == 3
	}
	if !a.ended {
		a.asked = time.Now()
	}
}

func (a *answers) fromApp(data []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if length := len(readyForQuery) + 1; a.isPostgres {
		a.tail = append(a.tail, data[max(0, len(data)-length):]...)
		a.tail = append(a.tail[:0], a.tail[max(0, len(a.tail)-length):]...)
		if len(a.tail) < length || !bytes.HasPrefix(a.tail, readyForQuery) {
			return
		}
	}
	a.asked = time.Time{}
}

// needsBytes reports whether fromApp must be given the app's bytes, and not only be called.
func (a *answers) needsBytes() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.isPostgres
}

// end notes that the app will send no more.
func (a *answers) end() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.asked, a.ended = time.Time{}, true
}

func (a *answers) askedAt() time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.asked
}
