package wsconn

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"
	"testing/iotest"
)

// script is a client that has already sent all that it will.
type script struct {
	net.Conn
	io.Reader
	got bytes.Buffer
}

func (s *script) Read(p []byte) (int, error)  { return s.Reader.Read(p) }
func (s *script) Write(p []byte) (int, error) { return s.got.Write(p) }
func (s *script) CloseWrite() error           { return nil }

const request, accepted = "GET / HTTP/1.1\r\nA: b\r\r\n\r\n", "HTTP/1.1 101 OK\r\n\r\n"

func frame(opcode byte, size int) []byte {
	header := []byte{0x80 | opcode, byte(size)}
	if size > 0xffff {
		header = binary.BigEndian.AppendUint64([]byte{0x80 | opcode, 127}, uint64(size))
	} else if size > 125 {
		header = binary.BigEndian.AppendUint16([]byte{0x80 | opcode, 126}, uint16(size))
	}
	return append(header, bytes.Repeat([]byte{0x89}, size)...)
}

func FuzzAwakeConnectionChangesNoByte(f *testing.F) {
	f.Add(slices.Concat([]byte(accepted), frame(1, 300), frame(opPing, 0), []byte{0x82, 0xff, 0xff}), uint8(0))
	f.Fuzz(func(t *testing.T, stream []byte, step uint8) {
		client := &script{Reader: iotest.HalfReader(bytes.NewReader(stream))}
		c := New(client, func() bool { return false }, func(bool) {})
		for part := range slices.Chunk(stream, int(step)+1) {
			_, _ = c.Write(part)
		}
		if read, err := io.ReadAll(c); err != nil || !bytes.Equal(read, stream) || !bytes.Equal(client.got.Bytes(), stream) {
			t.Fatalf("read %q, %v; wrote %q", read, err, client.got.Bytes())
		}
		c = New(&script{Reader: bytes.NewReader(stream)}, func() bool { return true }, func(bool) {})
		_, _ = c.Write([]byte(accepted))
		if read, _ := io.ReadAll(c); len(read) > len(stream) {
			t.Fatalf("asleep, it read %q", read)
		}
	})
}

func TestGoodbyeComesOnlyBetweenFrames(t *testing.T) {
	whole := slices.Concat([]byte(accepted), frame(1, 0), frame(2, 126), frame(opPing, 2), frame(2, 70_000))
	for name, c := range map[string]struct {
		sent    []byte
		goodbye bool
	}{
		"after whole frames": {whole, true}, "inside a payload": {whole[:len(whole)-1], false}, "inside a header": {append(slices.Clone(whole), 0x81), false},
		"after the app's close": {append(slices.Clone(whole), frame(opClose, 2)...), false}, "after a refusal": {[]byte("HTTP/1.1 403 No\r\n\r\n"), false},
	} {
		for _, step := range []int{1, 7, 1 << 20} {
			client := new(script)
			conn := New(client, nil, func(bool) {})
			for part := range slices.Chunk(c.sent, step) {
				_, _ = conn.Write(part)
			}
			conn.Leave()
			_ = conn.CloseWrite()
			if added := client.got.String()[len(c.sent):]; added != map[bool]string{true: "\x88\x02\x03\xe9"}[c.goodbye] {
				t.Errorf("%s, in steps of %d: added %q", name, step, added)
			}
		}
	}
}

func TestSleepingConnectionAnswersPingsAndPassesMessages(t *testing.T) {
	const ping, text, bye = "\x89\x82\x01\x02\x03\x04ik", "\x81\x81\x00\x00\x00\x00\x89", "\x88\x80\x00\x00\x00\x00"
	client, messages := &script{Reader: bytes.NewReader([]byte(request + ping + text + bye))}, 0
	conn := New(client, func() bool { return true }, func(bool) { messages++ })
	_, _ = conn.Write([]byte(accepted))
	if read, _ := io.ReadAll(conn); string(read) != request+text || client.got.String() != accepted+"\x8a\x02hi\x88\x00" || messages != 3 {
		t.Fatalf("passed on %q, answered %q, and counted %d", read, client.got.String(), messages)
	}
}
