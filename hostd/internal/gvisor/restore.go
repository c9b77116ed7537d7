package gvisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/internal/pager"
)

// slowestLoad is the bytes a second at which a restored machine is expected to load its pages. It keeps its boosted CPU limit for that long.
const slowestLoad = 400 << 20

func boostFor(image machine.Image) time.Duration {
	return startBoost + time.Duration(image.Size/(slowestLoad/1000))*time.Millisecond
}

// clearance is the caller's step that must succeed before the guest runs. err may be read once done is closed.
type clearance struct {
	done chan struct{}
	err  error
}

func begin(cleared func() error) *clearance {
	c := &clearance{done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.err = cleared()
	}()
	return c
}

// await waits for the step. If that or the machine's preparation has failed, it returns an error that says that no guest ran.
func (c *clearance) await(prepared error) error {
	if <-c.done; c.err != nil || prepared != nil {
		return fmt.Errorf("%w: %w", machine.ErrNeverRan, cmp.Or(c.err, prepared))
	}
	return nil
}

func restoreArgs(dir string) []string {
	return []string{"restore", "--detach", "--background", "--image-path", dir}
}

func (p *preparedMachine) runOnceCleared(ctx context.Context, prepared error, c *clearance, args ...string) error {
	if err := c.await(prepared); err != nil {
		return err
	}
	if err := p.runsc(ctx, p.starter, args...); err != nil {
		return cmp.Or(p.PagerFailure(), err)
	}
	return nil
}

// The files of an image. pagesMapFile says where in memory each page of pagesFile belongs.
const kernelFile, pagesFile, pagesMapFile = "checkpoint.img", "pages.img", "pages_meta.img"

// restoreWhileClearing lets gVisor rebuild its kernel, which is most of a restore, while the pages are still being unpacked
// and checked. gVisor reads no page, touches no file and runs no guest code before it has pagesMapFile. So it gets that
// file through a pipe, once the start is cleared.
func (p *preparedMachine) restoreWhileClearing(ctx context.Context, prepared error, c *clearance, image machine.Image) error {
	if image.Outlined != nil {
		select {
		case <-image.Outlined:
		case <-c.done:
		}
	}
	dir := filepath.Join(image.Dir, "restoring")
	pipe, err := linkWithPipe(image.Dir, dir)
	if err == nil {
		defer pipe.Close()
	}
	if err = cmp.Or(prepared, err); err != nil {
		return c.await(err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		err := c.await(nil)
		var pagesMap []byte
		if err == nil {
			pagesMap, err = os.ReadFile(filepath.Join(image.Dir, pagesMapFile))
		}
		if err == nil {
			_, err = pipe.Write(pagesMap)
		}
		if err != nil {
			cancel(err)
		}
	}()
	err = p.runsc(ctx, p.starter, restoreArgs(dir)...)
	return cmp.Or(c.await(nil), err)
}

// linkWithPipe fills a new folder with links to an image's files, but with a named pipe for pagesMapFile, which it returns.
func linkWithPipe(image, dir string) (*os.File, error) {
	pipe := filepath.Join(dir, pagesMapFile)
	err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700), unix.Mkfifo(pipe, 0o600))
	for _, name := range []string{kernelFile, pagesFile} {
		err = errors.Join(err, os.Link(filepath.Join(image, name), filepath.Join(dir, name)))
	}
	if err != nil {
		return nil, err
	}
	return os.OpenFile(pipe, os.O_RDWR, 0) // For writing alone, this would wait for a reader.
}

// startPager starts the pager of an image. It returns a folder to restore from, which leads rouse-runsc to the pager's socket.
func (p *preparedMachine) startPager(image machine.Image) (string, error) {
	socket, dir := p.Path("pager.sock"), p.Path("paged")
	ended, err := p.StartPager(pager.Plan{Image: *image.Paged}, &net.UnixAddr{Net: "unixpacket", Name: socket})
	if err != nil {
		return "", err
	}
	p.afterStart = func() {
		// runsc has left its sidecar to us, and the sidecar ends about when the pager does.
		text, _ := os.ReadFile(socket + ".client")
		if sidecar, _ := strconv.Atoi(string(text)); sidecar > 0 {
			go func() {
				<-ended
				_, _ = unix.Wait4(sidecar, nil, 0, nil) // The release of the cell may have reaped it.
			}()
		}
	}
	return dir, errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, "gcs_opts.json"), []byte(socket), 0o600))
}
