package pager

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/internal/chunks"
)

// server is the state that both kinds of client need.
type server struct {
	plan     Plan
	set      *chunks.Set
	listener *net.UnixListener
	waited   recorder
	// admitted returns once the pager may write pages.
	admitted func()
	failing  sync.Once
}

// Run is the whole life of a pager process.
func Run() {
	s := &server{admitted: sync.OnceFunc(func() { _, _ = io.Copy(io.Discard, os.Stdin) })}
	if err := s.run(); err != nil {
		s.fail(err)
	}
}

func (s *server) run() error {
	if err := json.NewDecoder(os.Stdin).Decode(&s.plan); err != nil {
		return fmt.Errorf("only the host daemon starts rouse-pager: %w", err)
	}
	go exitWith(s.plan.Machine)
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		return err
	}
	s.listener = listener.(*net.UnixListener)
	if s.set, err = s.plan.Open(); err != nil {
		return err
	}
	defer s.waited.save(s.plan.Dir)
	if s.plan.Userfaultfd {
		return s.serveFirecracker()
	}
	return s.serveGVisor()
}

// exitWith ends this process when another has ended.
func exitWith(pid int) {
	if handle, err := unix.PidfdOpen(pid, 0); err == nil {
		for ready := 0; ready <= 0; {
			ready, _ = unix.Poll([]unix.PollFd{{Fd: int32(handle), Events: unix.POLLIN}}, -1)
		}
	}
	os.Exit(0)
}

// fail kills the machine, and exits. A guest must not run on without a page: it could take the error for its own, and write that to its disk.
func (s *server) fail(cause error) {
	s.failing.Do(func() {
		fmt.Print(cause)
		if s.plan.Machine > 0 {
			_ = syscall.Kill(s.plan.Machine, syscall.SIGKILL) // It may have ended.
		}
		os.Exit(1)
	})
}

func (s *server) file(name string) (*chunks.Reader, error) {
	return s.set.File(path.Join(ImageDir, name))
}

// readWhole returns a small file of the image, or nil. It is for hints, so a failure is left for a later read to meet.
func (s *server) readWhole(name string) []byte {
	file, err := s.file(name)
	if err != nil {
		return nil
	}
	data := make([]byte, file.Size())
	if _, err := file.ReadAt(data, 0); err != nil {
		return nil
	}
	return data
}

// receive reads one message, and the descriptor that may come with it.
func receive(conn *net.UnixConn, buffer []byte) (message []byte, fd int, _ error) {
	control := make([]byte, syscall.CmsgSpace(4))
	n, controlBytes, _, _, err := conn.ReadMsgUnix(buffer, control)
	if err != nil {
		return nil, -1, err
	}
	if parts, _ := syscall.ParseSocketControlMessage(control[:controlBytes]); len(parts) == 1 {
		if fds, _ := syscall.ParseUnixRights(&parts[0]); len(fds) > 0 {
			return buffer[:n], fds[0], nil
		}
	}
	return buffer[:n], -1, nil
}
