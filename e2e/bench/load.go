package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/internal/isolated"
)

// site is where a client connects, and the host that it asks for.
type site struct{ address, host string }

var patience = isolated.Stretch(time.Minute)

// load keeps one request in flight on each connection, and returns the milliseconds of those that were answered in time.
func (s site) load(conns int, length time.Duration) (samples, error) {
	var clients errgroup.Group
	took, end := make([]samples, conns), time.Now().Add(length)
	for i := range conns {
		clients.Go(func() error {
			conn, err := s.dial(patience)
			if err != nil {
				return err
			}
			defer conn.Close()
			for reader := bufio.NewReader(conn); ; {
				one := stopwatch(func() { err = s.hello(conn, reader) })
				if err != nil || time.Now().After(end) && len(took[i]) > 0 {
					return err
				}
				took[i] = append(took[i], one)
			}
		})
	}
	err := clients.Wait()
	return slices.Concat(took...), err
}

func (s site) dial(timeout time.Duration) (net.Conn, error) {
	conn, err := net.DialTimeout("tcp", s.address, timeout)
	if err == nil {
		_ = conn.SetDeadline(time.Now().Add(patience))
	}
	return conn, err
}

func (s site) hello(conn net.Conn, reader *bufio.Reader) error {
	if _, err := io.WriteString(conn, "GET /hello HTTP/1.1\r\nHost: "+s.host+"\r\n\r\n"); err != nil {
		return err
	}
	resp, err := http.ReadResponse(reader, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if body, err := io.ReadAll(resp.Body); err != nil || string(body) != "hello" {
		return errors.Join(fmt.Errorf("the answer was %s %q", resp.Status, body), err)
	}
	return nil
}

// answer makes one request on a new connection.
func (s site) answer() error {
	conn, err := s.dial(patience)
	if err != nil {
		return err
	}
	defer conn.Close()
	return s.hello(conn, bufio.NewReader(conn))
}

// crowd makes count such requests at once.
func (s site) crowd(count int) error {
	var clients errgroup.Group
	for range count {
		clients.Go(s.answer)
	}
	return clients.Wait()
}

// await tries again every millisecond until the site listens. A kernel that is still booting drops packets, so no try waits long.
func (s site) await() (conn net.Conn, err error) {
	for began := time.Now(); time.Since(began) < patience; time.Sleep(isolated.Stretch(time.Millisecond)) {
		if conn, err = s.dial(isolated.Stretch(20 * time.Millisecond)); !errors.Is(err, syscall.ECONNREFUSED) && !os.IsTimeout(err) {
			break
		}
	}
	return conn, err
}

// firstAnswer is answer for a site that may not be listening yet.
func (s site) firstAnswer() error {
	conn, err := s.await()
	if err != nil {
		return err
	}
	defer conn.Close()
	return s.hello(conn, bufio.NewReader(conn))
}
