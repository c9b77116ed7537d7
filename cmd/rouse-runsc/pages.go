package main

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/state/stateio"
	"gvisor.dev/gvisor/pkg/sentry/state/stateipc"
	"gvisor.dev/gvisor/pkg/unet"
	"gvisor.dev/gvisor/pkg/urpc"
)

// When an image's folder has a file gcs_opts.json, runsc starts a sidecar, and the sentry reads the image through that. Here the
// file holds the path of rouse-pager's socket, and the sidecar only passes each read on. The pager has the chunk store's code,
// which is in Rouse's main module, and it writes the pages straight into the sentry's memory file.

const (
	optionsFD = handedFD + 1
	// The sentry keeps readsAtOnce reads under way until it has every page. One that a guest waits for needs another to end
	// first, so they are few and short.
	readsAtOnce, readBytes = 4, 256 << 10
	// loadingMapUnit is the most that a page fault waits for while pages are loading. gVisor's own limit is 32 MB.
	loadingMapUnit = 128 << 10
	// After firstAnswerTime a guest that still faults is reading much, for which fewer faults are faster.
	firstAnswerTime, laterMapUnit = 250 * time.Millisecond, 2 << 20
)

// pageRequest is the pager's request; see internal/pager/gvisor.go.
type pageRequest struct {
	File    string
	Offset  int64
	To      []struct{ Start, Length uint64 }
	Awaited bool
}

func relayImageReads() error {
	path, err := io.ReadAll(os.NewFile(optionsFD, "options"))
	if err != nil {
		return err
	}
	// The host daemon inherits this process when runsc ends, and reaps it by this ID.
	if err := os.WriteFile(string(path)+".client", []byte(strconv.Itoa(os.Getpid())), 0o600); err != nil {
		return err
	}
	pager := pagerAddress{Net: "unixpacket", Name: string(path)}
	session, err := pager.dial()
	if err != nil {
		return err
	}
	defer session.Close() // The pager then ends.
	sentry, err := unet.NewSocket(handedFD)
	if err != nil {
		return err
	}
	files, err := stateipc.NewAsyncFileServer(pager)
	if err != nil {
		return err
	}
	server := urpc.NewServer()
	server.Register(files)
	_ = server.Handle(sentry) // It returns when the sentry hangs up.
	return nil
}

// pagerAddress implements stateipc.AsyncFileServerImpl.
type pagerAddress net.UnixAddr

func (a pagerAddress) dial() (*net.UnixConn, error) {
	return net.DialUnix(a.Net, nil, (*net.UnixAddr)(&a))
}

func (pagerAddress) Destroy() {}

func (pagerAddress) OpenWrite(string) (stateio.AsyncWriter, error) { return nil, errors.ErrUnsupported }

func (a pagerAddress) OpenRead(name string) (stateio.AsyncReader, error) {
	r := &imageReader{name: name, done: make(chan stateio.Completion, readsAtOnce)}
	for id := range r.conns {
		r.conns[id] = sync.OnceValues(a.dial)
	}
	return r, nil
}

// imageReader implements stateio.AsyncReader, with a connection for each read that can be under way.
type imageReader struct {
	name     string
	conns    [readsAtOnce]func() (*net.UnixConn, error)
	done     chan stateio.Completion
	underWay sync.WaitGroup
}

func (*imageReader) MaxReadBytes() uint64            { return readBytes }
func (*imageReader) MaxRanges() int                  { return readBytes >> 12 }
func (*imageReader) MaxParallel() int                { return readsAtOnce }
func (*imageReader) NeedRegisterDestinationFD() bool { return true }

func (r *imageReader) Close() error {
	r.underWay.Wait()
	return nil
}

func (*imageReader) RegisterDestinationFD(fd int32, _ uint64, _ []stateio.ClientFileRangeSetting) (stateio.DestinationFile, error) {
	return unix.Dup(int(fd))
}

func (r *imageReader) AddRead(id int, offset int64, memory stateio.DestinationFile, to memmap.FileRange, _ []byte) {
	r.AddReadv(id, offset, to.Length(), memory, []memmap.FileRange{to}, nil)
}

func (r *imageReader) AddReadv(id int, offset int64, total uint64, memory stateio.DestinationFile, to []memmap.FileRange, _ []unix.Iovec) {
	// The sentry does not say which reads a guest waits for, but it makes the others as long as it can.
	request := pageRequest{File: r.name, Offset: offset, Awaited: total <= loadingMapUnit}
	for _, place := range to {
		request.To = append(request.To, struct{ Start, Length uint64 }{place.Start, place.Length()})
	}
	r.underWay.Go(func() {
		n, err := r.ask(id, request, memory.(int))
		if err == nil && n < total {
			err = io.EOF
		}
		r.done <- stateio.Completion{ID: id, N: n, Err: err}
	})
}

func (r *imageReader) ask(id int, request pageRequest, memory int) (uint64, error) {
	conn, err := r.conns[id]()
	if err != nil {
		return 0, err
	}
	message, _ := json.Marshal(request) // It has only strings and numbers.
	if _, _, err := conn.WriteMsgUnix(message, unix.UnixRights(memory), nil); err != nil {
		return 0, err
	}
	n, err := conn.Read(message)
	if err != nil {
		return 0, unix.EIO // The sentry must not take the pager's end for the end of a file.
	}
	return strconv.ParseUint(string(message[:n]), 10, 64)
}

func (r *imageReader) Wait(done []stateio.Completion, atLeast int) ([]stateio.Completion, error) {
	return stateio.CompletionChanWait(r.done, done, atLeast)
}

// MapUnit keeps a page fault from waiting for much more than it needs, for as long as a restored guest's pages are loading.
func (p holdingPlatform) MapUnit() uint64 {
	if k := runningKernel.Load(); k == nil || !k.MemoryFile().IsAsyncLoading() {
		return p.Systrap.MapUnit()
	} else if time.Since(firstFault()) > firstAnswerTime {
		return laterMapUnit
	}
	return loadingMapUnit
}

var firstFault = sync.OnceValue(time.Now)
