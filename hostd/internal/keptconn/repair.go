package keptconn

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// bufferBytes bounds each of a socket's two queues, and so what a parked socket keeps in the daemon's memory.
const bufferBytes = 512 << 10

// wideBytes is the receive queue that a guest needs to send at its full speed. Raising a queue in mid-stream makes the guest send tiny packets.
const wideBytes = 4 << 20

// The queues of TCP_REPAIR_QUEUE, and the bits of tcp_info's options.
const (
	receiveQueue, sendQueue           = 1, 2
	hasTimestamps, hasSACK, hasScales = 1, 2, 4
)

// window is Linux's struct tcp_repair_window.
type window struct{ sendUpdatedAt, send, maxSend, receive, receiveUpdatedAt uint32 }

// state is a connection with no socket.
type state struct {
	// sendFrom is the sequence number of the first byte of unacknowledged, which is followed by unsent.
	sendFrom, receiveFrom   int
	unacknowledged, unsent  []byte
	options                 []unix.TCPRepairOpt
	timestamp, receiveBytes int
	window                  window
}

func control(conn *net.TCPConn, fn func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var inner error
	err = raw.Control(func(fd uintptr) { inner = fn(int(fd)) })
	return cmp.Or(err, inner)
}

// socket makes system calls on a descriptor until one fails.
type socket struct {
	fd  int
	err error
}

func (s *socket) do(what string, call func() error) {
	if s.err != nil {
		return
	} else if err := call(); err != nil {
		s.err = fmt.Errorf("%s: %w", what, err)
	}
}

func (s *socket) set(option, value int) {
	s.do(fmt.Sprint("set TCP option ", option), func() error { return unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, option, value) })
}

func (s *socket) get(option int) (value int) {
	s.do(fmt.Sprint("get TCP option ", option), func() (err error) { value, err = unix.GetsockoptInt(s.fd, unix.IPPROTO_TCP, option); return err })
	return value
}

// getInto reads an option for which package unix has no function.
func (s *socket) getInto(option int, value unsafe.Pointer, size uintptr) {
	s.do(fmt.Sprint("get TCP option ", option), func() error {
		length := uint32(size)
		if _, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(s.fd), unix.IPPROTO_TCP, uintptr(option), uintptr(value), uintptr(unsafe.Pointer(&length)), 0); errno != 0 {
			return errno
		}
		return nil
	})
}

func (s *socket) count(request uint) (bytes int) {
	s.do("count the queued bytes", func() (err error) { bytes, err = unix.IoctlGetInt(s.fd, request); return err })
	return bytes
}

func (s *socket) write(data []byte) {
	for len(data) > 0 && s.err == nil {
		s.do("fill a queue", func() error {
			n, err := unix.SendmsgN(s.fd, data, nil, nil, unix.MSG_NOSIGNAL)
			data = data[n:]
			return err
		})
	}
}

// setBuffer takes the size that the kernel will report, which is twice what it is given.
func setBuffer(fd, option, bytes int) error {
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, option, bytes/2)
}

// prepare sets what every kept socket needs. Keep-alives would end the connection to a paused virtual machine.
func prepare(fd, receiveBytes int) error {
	return errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 0),
		setBuffer(fd, unix.SO_RCVBUFFORCE, receiveBytes), setBuffer(fd, unix.SO_SNDBUFFORCE, bufferBytes))
}

func dropPackets(fd int) error {
	return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}})
}

func takePackets(fd int) error {
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DETACH_FILTER, 0)
}

// drain appends all that the socket has received to data, and reports whether the guest has ended its stream.
func drain(fd int, data []byte) (_ []byte, ended bool, _ error) {
	for {
		queued, _ := unix.IoctlGetInt(fd, unix.SIOCINQ) // The read reports a failure.
		data = slices.Grow(data, queued+1)
		n, err := unix.Read(fd, data[len(data):cap(data)])
		if errors.Is(err, unix.EAGAIN) {
			return data, false, nil
		} else if n <= 0 {
			return data, err == nil, err
		}
		data = data[:len(data)+n]
	}
}

// save puts a drained socket in repair mode, and reads its state. sentEnd means that it has been shut down for writing.
func save(fd int, sentEnd bool) (*state, error) {
	s, saved := &socket{fd: fd}, new(state)
	s.set(unix.TCP_REPAIR, unix.TCP_REPAIR_ON)
	// These are the first bytes of struct tcp_info. unix.TCPInfo lacks the scales.
	var info struct{ state, _, _, _, _, options, scales, _ uint8 }
	if s.getInto(unix.TCP_INFO, unsafe.Pointer(&info), unsafe.Sizeof(info)); s.err == nil && info.state == unix.BPF_TCP_CLOSE {
		return nil, net.ErrClosed
	}
	saved.options = []unix.TCPRepairOpt{{Code: unix.TCPOPT_MAXSEG, Val: uint32(s.get(unix.TCP_MAXSEG))}}
	for bit, option := range map[uint8]unix.TCPRepairOpt{
		hasTimestamps: {Code: unix.TCPOPT_TIMESTAMP}, hasSACK: {Code: unix.TCPOPT_SACK_PERMITTED},
		hasScales: {Code: unix.TCPOPT_WINDOW, Val: uint32(info.scales&15) | uint32(info.scales>>4)<<16},
	} {
		if info.options&bit != 0 {
			saved.options = append(saved.options, option)
		}
	}
	saved.timestamp = s.get(unix.TCP_TIMESTAMP)
	s.do("get the buffer", func() (err error) {
		saved.receiveBytes, err = unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
		return err
	})
	s.getInto(unix.TCP_REPAIR_WINDOW, unsafe.Pointer(&saved.window), unsafe.Sizeof(saved.window))
	s.set(unix.TCP_REPAIR_QUEUE, receiveQueue)
	saved.receiveFrom = s.get(unix.TCP_QUEUE_SEQ)

	unsent, queued := s.count(unix.SIOCOUTQNSD), s.count(unix.SIOCOUTQ)
	s.set(unix.TCP_REPAIR_QUEUE, sendQueue)
	end := s.get(unix.TCP_QUEUE_SEQ)
	if sentEnd { // The end of the stream has a sequence number of its own, and is sent again after a restore.
		end, unsent, queued = end-1, max(unsent-1, 0), max(queued-1, 0)
	}
	queue := make([]byte, queued+1)
	if queued > 0 {
		s.do("read the send queue", func() error {
			n, _, err := unix.Recvfrom(fd, queue, unix.MSG_PEEK|unix.MSG_DONTWAIT)
			if err == nil && n != queued {
				err = io.ErrUnexpectedEOF
			}
			return err
		})
	}
	if s.err != nil {
		return nil, s.err
	}
	saved.sendFrom, saved.unacknowledged, saved.unsent = end-queued, queue[:queued-unsent], queue[queued-unsent:queued]
	return saved, nil
}

func sockaddr(address netip.AddrPort) *unix.SockaddrInet4 {
	return &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
}

// restore makes a socket with the saved state, but with a closed receive window and one stand-in byte to read. Reading that
// byte opens the window, which is the one way to have Linux send a plain acknowledgement. The guest needs
// one to send what it was holding back, because gVisor restores a connection with none of its timers running.
func (saved *state) restore(gateway Namespace, ends Ends) (*net.TCPConn, error) {
	s := new(socket)
	if err := gateway.Inside(func() (err error) {
		s.fd, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		return err
	}); err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(s.fd), "restored socket")
	defer file.Close()
	s.set(unix.TCP_REPAIR, unix.TCP_REPAIR_ON)
	s.do("set the buffers", func() error {
		return errors.Join(prepare(s.fd, saved.receiveBytes), setBuffer(s.fd, unix.SO_SNDBUFFORCE, 4*bufferBytes))
	})
	s.set(unix.TCP_REPAIR_QUEUE, sendQueue)
	s.set(unix.TCP_QUEUE_SEQ, saved.sendFrom)
	s.set(unix.TCP_REPAIR_QUEUE, receiveQueue)
	s.set(unix.TCP_QUEUE_SEQ, saved.receiveFrom-1)
	s.do("bind", func() error { return unix.Bind(s.fd, sockaddr(ends.Host)) })
	s.do("connect", func() error { return unix.Connect(s.fd, sockaddr(ends.Guest)) })
	s.do("set the options", func() error {
		return unix.SetsockoptTCPRepairOpt(s.fd, unix.IPPROTO_TCP, unix.TCP_REPAIR_OPTIONS, saved.options)
	})
	// The guest drops a packet whose timestamp is older than one that it has seen. The lowest bit would change the clock's unit.
	s.set(unix.TCP_TIMESTAMP, saved.timestamp&^1+2)
	s.write([]byte{0})
	closed := saved.window
	closed.receive, closed.receiveUpdatedAt, closed.sendUpdatedAt = 0, uint32(saved.receiveFrom), uint32(saved.receiveFrom-1)
	s.do("set the window", func() error {
		return unix.SetsockoptString(s.fd, unix.IPPROTO_TCP, unix.TCP_REPAIR_WINDOW, unsafe.String((*byte)(unsafe.Pointer(&closed)), unsafe.Sizeof(closed)))
	})
	s.set(unix.TCP_NODELAY, 1)
	s.set(unix.TCP_REPAIR_QUEUE, sendQueue)
	s.write(saved.unacknowledged)
	s.set(unix.TCP_REPAIR, unix.TCP_REPAIR_OFF_NO_WP)
	if s.err != nil {
		return nil, s.err
	}
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}

// resume makes a restored socket speak to its guest.
func (saved *state) resume(fd int, sentEnd bool) error {
	s := &socket{fd: fd}
	s.do("open the window", func() error { _, err := unix.Read(fd, make([]byte, 1)); return err })
	if len(saved.unacknowledged) > 0 {
		// Leaving repair mode this way sends a probe, whose answer says how much the guest has.
		s.set(unix.TCP_REPAIR, unix.TCP_REPAIR_ON)
		s.set(unix.TCP_REPAIR, unix.TCP_REPAIR_OFF)
	}
	if s.write(saved.unsent); sentEnd {
		s.do("end the stream", func() error { return unix.Shutdown(fd, unix.SHUT_WR) })
	}
	s.do("set the buffers", func() error { return prepare(fd, saved.receiveBytes) })
	return s.err
}
