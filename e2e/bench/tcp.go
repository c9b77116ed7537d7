package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// The ports of guestapp that echo after a greeting, and that send without end.
const echoPort, sourcePort = 4000, 4002

func measureTCP(b *bench) {
	ports, first := rig.PortRange(2)
	withTCP := apps["go"]
	withTCP.command += " -tcp"
	g := startGuest(b, rig.StartUp(b, "--cold-boot=false", "--edge-ports", ports), withTCP)
	ours := map[int]string{}
	for n, port := range []int{echoPort, sourcePort} {
		g.API("PUT", fmt.Sprint("/ports/", port), fmt.Sprintf(`{"protocol": "tcp", "visibility": "public", "edge_port": %d}`, first+n)).Want(http.StatusOK)
		ours[port] = fmt.Sprint("127.0.0.1:", first+n)
	}
	took := interleave(*wakes, func() float64 {
		g.Act("hibernate")
		return timed(func() { rig.Must(b, firstByte(ours[echoPort])) })
	}, g.wakeFrom("hibernate"))
	b.compare("First byte from hibernated, TCP", "%.0f ms", took[0].median(), "HTTP", took[1].median(), atMost(1.1, 0))

	for _, load := range []struct {
		name string
		port int
	}{{"from the guest", sourcePort}, {"echoed by the guest", echoPort}} {
		nginx := startNginxStream(g, load.port)
		rates := interleave(*rounds, func() float64 { return throughput(b, ours[load.port], load.port == echoPort) },
			func() float64 { return throughput(b, nginx, load.port == echoPort) })
		b.compare("TCP throughput, "+load.name, "%.0f MB/s", rates[0].median(), "nginx stream", rates[1].median(), atLeast(0.8, 0))
	}
}

func firstByte(address string) error {
	conn, err := site{address: address}.dial(patience)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = io.ReadFull(conn, make([]byte, 1))
	return err
}

// throughput returns the megabytes a second that one connection receives. With sends, it also sends as fast as it can.
func throughput(b *bench, address string, sends bool) float64 {
	time.Sleep(calm)
	conn, err := site{address: address}.dial(patience)
	rig.Must(b, err)
	defer conn.Close()
	rig.Must(b, errors.Join(conn.(*net.TCPConn).SetLinger(0), conn.SetReadDeadline(time.Now().Add(*length))))
	go func() {
		for zeros, err := make([]byte, 256<<10), error(nil); sends && err == nil; {
			_, err = conn.Write(zeros)
		}
	}()
	received, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{conn}, make([]byte, 256<<10))
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		b.Fatalf("the connection to %s ended early: %v", address, err)
	}
	return float64(received) / 1e6 / length.Seconds()
}
