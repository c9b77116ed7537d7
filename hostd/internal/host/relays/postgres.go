package relays

import "encoding/binary"

// postgres follows a connection that may speak PostgreSQL's protocol, far enough to tell whether each query has ended.
// The server can send notices and rows in the middle of a long query, and a client can send several queries at once.
type postgres struct {
	// isKnown is set once the client's first messages have shown whether the connection is PostgreSQL's, which is says.
	isKnown, is bool
	// opening has the start of such a message, and preludes counts the requests for GSSAPI and TLS, which come first.
	opening  []byte
	preludes int

	client, server messages
	// unfinished counts the client's messages that the server has yet to end with a ReadyForQuery.
	unfinished int
}

func (p *postgres) fromClient(data []byte) {
	// Each of the first messages starts with its length and a code, which in a StartupMessage is the major version 3.
	const headBytes, preludeCode, maxStartup = 8, 1234, 10000
	for !p.isKnown && len(data) > 0 {
		n := min(len(data), headBytes-len(p.opening))
		if p.opening, data = append(p.opening, data[:n]...), data[n:]; len(p.opening) < headBytes {
			return
		}
		length, code := binary.BigEndian.Uint32(p.opening), binary.BigEndian.Uint16(p.opening[4:])
		if p.opening = nil; length == headBytes && code == preludeCode && p.preludes < 2 {
			p.preludes++
			continue
		}
		p.isKnown, p.is = true, code == 3 && length > headBytes && length <= maxStartup
		p.client.rest, p.unfinished = int(length)-headBytes, 1
	}
	if p.is {
		p.client.scan(data, func(kind byte) {
			if kind == 'Q' || kind == 'S' || kind == 'F' { // Query, Sync, FunctionCall
				p.unfinished++
			}
		})
	}
}

// fromServer reports whether data ends the last query that was unfinished.
func (p *postgres) fromServer(data []byte) (answered bool) {
	p.server.scan(data, func(kind byte) {
		switch kind {
		case 'Z': // ReadyForQuery
			p.unfinished = max(p.unfinished-1, 0)
			answered = p.unfinished == 0
		case 'G': // CopyInResponse, after which the server ignores the Sync that came with the query.
			p.unfinished = 0
		}
	})
	return answered
}

// messages splits a stream in which each message is a byte for its kind, and then a length that counts itself.
type messages struct {
	head []byte
	// rest is how much of the present message is still to come after its head.
	rest int
}

// scan calls ended with the kind of each message that data completes.
func (m *messages) scan(data []byte, ended func(kind byte)) {
	const headBytes = 5
	for len(data) > 0 {
		n := min(len(data), m.rest)
		if m.rest > 0 {
			m.rest -= n
		} else {
			n = min(len(data), headBytes-len(m.head))
			if m.head = append(m.head, data[:n]...); len(m.head) == headBytes {
				m.rest = max(int(binary.BigEndian.Uint32(m.head[1:]))-4, 0)
			}
		}
		if data = data[n:]; m.rest == 0 && len(m.head) == headBytes {
			ended(m.head[0])
			m.head = m.head[:0]
		}
	}
}
