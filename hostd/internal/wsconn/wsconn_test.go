package wsconn

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

// script is a client that has already sent all that it will.
type script struct {
	net.Conn
	io.Reader
	got bytes.Buffer
}

func (s *script) Read(p []byte) (int, error)       { return s.Reader.Read(p) }
func (s *script) Write(p []byte) (int, error)      { return s.got.Write(p) }
func (s *script) CloseWrite() error                { return nil }
func (s *script) Close() error                     { return nil }
func (s *script) SetWriteDeadline(time.Time) error { return nil }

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
		defer c.Close()
		for part := range slices.Chunk(stream, int(step)+1) {
			_, _ = c.Write(part)
		}
		if read, err := io.ReadAll(c); err != nil || !bytes.Equal(read, stream) || !bytes.Equal(client.got.Bytes(), stream) {
			t.Fatalf("read %q, %v; wrote %q", read, err, client.got.Bytes())
		}
		c = New(&script{Reader: bytes.NewReader(stream)}, func() bool { return true }, func(bool) {})
		defer c.Close()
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

func TestSleepingConnectionAnswersKeepAlivesAndPassesTheRest(t *testing.T) {
	const ping, text, bye = "\x89\x82\x01\x02\x03\x04ik", "\x81\x81\x00\x00\x00\x00\x89", "\x88\x82\x00\x00\x00\x00\x03\xe8"
	const two, three, four = "\x81\x81\x01\x00\x00\x003", "\x81\x81\x01\x00\x00\x002", "\x81\x81\x00\x00\x00\x004"
	engine := func(version string) string { return "GET /socket.io/?a=b&EIO=" + version + " HTTP/1.1\r\n\r\n" }
	for name, c := range map[string]struct {
		request, sent, passed, answered string
		messages                        int
	}{
		"a ping, a message and a close": {request, ping + text + bye, text + bye, "\x8a\x02hi\x88\x02\x03\xe8", 1},
		"digits on another socket":      {request, two + three, two + three, "", 2},
		"Engine.IO 3":                   {engine("3"), two + four, four, "\x81\x013", 1},
		"Engine.IO 4":                   {engine("4"), three + three + three, three, "\x81\x012\x81\x012", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			client, messages := &script{Reader: bytes.NewReader([]byte(c.request + c.sent))}, -2 // The two heads count too.
			conn := New(client, func() bool { return true }, func(bool) { messages++ })
			_, _ = io.ReadFull(conn, make([]byte, len(c.request)))
			_, _ = conn.Write([]byte(accepted))
			time.Sleep(2*standInPeriod + time.Millisecond)
			synctest.Wait()
			read, _ := io.ReadAll(conn)
			_ = conn.Close()
			time.Sleep(time.Minute)
			synctest.Wait()
			if string(read) != c.passed || client.got.String() != accepted+c.answered || messages != c.messages {
				t.Errorf("%s: passed on %q, answered %q, and counted %d", name, read, client.got.String(), messages)
			}
		})
	}
}
