package relay

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/tunnel"
)

func socketPair(t *testing.T) (pair [2]net.Conn) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	for i := 0; err == nil && i < 2; i++ {
		file := os.NewFile(uintptr(fds[i]), "socket")
		pair[i], err = net.FileConn(file)
		_ = file.Close()
	}
	if err != nil {
		t.Fatal(err)
	}
	return pair
}

func TestEveryByteArrivesOnceWhileLinksAreCut(t *testing.T) {
	for seed := range byte(5) {
		source := rand.NewChaCha8([32]byte{seed})
		sent := make([]byte, 8*window)
		_, _ = source.Read(sent)
		client, app := socketPair(t), socketPair(t)
		near, far := New(client[1], func() {}), New(app[1], func() {})

		// The app echoes, so it stops reading whenever its own writes are held up.
		var echoed []byte
		var peers sync.WaitGroup
		peers.Go(func() { _, _ = io.Copy(app[0], app[0]); _ = app[0].Close() })
		peers.Go(func() { _, _ = client[0].Write(sent); tunnel.CloseWrite(client[0]) })
		peers.Go(func() { echoed, _ = io.ReadAll(client[0]) })

		for range 30 {
			link := socketPair(t)
			near.Attach(link[0])
			far.Attach(link[1])
			time.Sleep(time.Duration(rand.New(source).IntN(300)) * time.Microsecond)
		}
		peers.Wait()
		if !bytes.Equal(echoed, sent) {
			t.Fatalf("seed %d: %d bytes came back of %d, or they differ", seed, len(echoed), len(sent))
		}
		<-near.Done()
		<-far.Done()
	}
}

func TestSenderThatIgnoresTheWindowIsCutOff(t *testing.T) {
	local, _ := net.Pipe()
	end := New(local, func() {})
	var flood []byte
	for offset := uint64(0); offset <= window; offset += maxFrame {
		flood = appendFrame(flood, frameData, offset, make([]byte, maxFrame))
	}
	if err := end.receive(bytes.NewReader(flood)); err == io.EOF { //nolint:errorlint // Returned as it is.
		t.Fatal("the whole flood was taken")
	}
	<-end.Done()
}

func FuzzReceive(f *testing.F) {
	f.Add(appendFrame(appendFrame(appendFrame(nil, frameData, 0, []byte("ab")), frameEnd, 2, nil), frameAck, 0, nil))
	f.Fuzz(func(t *testing.T, frames []byte) {
		local, _ := net.Pipe()
		end := New(local, func() {})
		defer end.Close()
		_ = end.receive(bytes.NewReader(frames))
		end.mu.Lock()
		defer end.mu.Unlock()
		if end.received > uint64(len(frames)) || len(end.in) > window {
			t.Errorf("took %d bytes from %d", end.received, len(frames))
		}
	})
}

func TestAppThatOnlyWritesLearnsThatTheClientHasGone(t *testing.T) {
	client, app, link := socketPair(t), socketPair(t), socketPair(t)
	near, far := New(client[1], func() {}), New(app[1], func() {})
	near.Attach(link[0])
	far.Attach(link[1])
	_ = client[0].Close()
	_ = app[0].SetDeadline(time.Now().Add(time.Minute))
	var err error
	for err == nil {
		_, err = app[0].Write([]byte("news"))
	}
	if os.IsTimeout(err) {
		t.Fatal("the app could write for ever")
	}
	<-near.Done()
}
