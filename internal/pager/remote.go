package pager

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/internal/chunks"
	"github.com/rouse-proxy/rouse/internal/retry"
)

const (
	// A pack in object storage is fetched in blocks, of which aheadAtOnce may be on their way before anything waits for them.
	remoteBlock = 1 << 20
	aheadAtOnce = 4
	// storagePatience is how long an outage of object storage may last before the guest is given up. The host's probes
	// would end a guest that waited much longer.
	storagePatience = 25 * time.Second
	attemptTimeout  = 8 * time.Second
)

// downloads fetches ranges of packs through signed URLs, so that the pager needs neither credentials nor the host daemon.
type downloads struct {
	dir    string
	client *http.Client

	mu sync.Mutex // guards all below
	// ahead is the blocks that will be needed, in the order in which they were named.
	ahead   []func() error
	workers int
}

func newDownloads(dir string) *downloads {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost, transport.IdleConnTimeout = 4*aheadAtOnce, 5*time.Second
	return &downloads{dir: dir, client: &http.Client{Transport: transport}}
}

// remotePack keeps the blocks that it has fetched in a file with no name.
type remotePack struct {
	*os.File
	downloads *downloads
	blocks    []func() error
}

func (d *downloads) open(address string, size int64) (chunks.Source, error) {
	file, err := os.CreateTemp(d.dir, ".download-")
	if err != nil {
		return nil, err
	}
	p := &remotePack{File: file, downloads: d}
	for start := int64(0); start < size; start += remoteBlock {
		p.blocks = append(p.blocks, sync.OnceValue(func() error { return d.fetch(address, file, start, min(remoteBlock, size-start)) }))
	}
	return p, os.Remove(file.Name())
}

func (p *remotePack) covering(offset, length int64) []func() error {
	count := int64(len(p.blocks))
	return p.blocks[min(offset/remoteBlock, count):min((offset+length+remoteBlock-1)/remoteBlock, count)]
}

func (p *remotePack) ReadAt(data []byte, offset int64) (int, error) {
	for _, fetch := range p.covering(offset, int64(len(data))) {
		if err := fetch(); err != nil {
			return 0, err
		}
	}
	return p.File.ReadAt(data, offset)
}

func (p *remotePack) WillNeed(offset, length int64) {
	for _, fetch := range p.covering(offset, length) {
		p.downloads.queue(fetch)
	}
}

func (d *downloads) queue(fetch func() error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ahead = append(d.ahead, fetch); d.workers < aheadAtOnce {
		d.workers++
		go d.work()
	}
}

// work fetches the queued blocks, and ends when there are none.
func (d *downloads) work() {
	for {
		d.mu.Lock()
		if len(d.ahead) == 0 {
			d.workers--
			d.mu.Unlock()
			return
		}
		fetch := d.ahead[0]
		d.ahead = d.ahead[1:]
		d.mu.Unlock()
		_ = fetch() // Whoever reads the block gets the error.
	}
}

func (d *downloads) fetch(address string, file *os.File, start, length int64) error {
	ctx, cancel := context.WithTimeout(context.Background(), storagePatience)
	defer cancel()
	for pauses := retry.Doubling(20*time.Millisecond, time.Second); ; {
		err := d.attempt(ctx, address, io.NewOffsetWriter(file, start), start, length)
		if _, isLocal := errors.AsType[*os.PathError](err); err == nil || isLocal || errors.Is(err, os.ErrNotExist) {
			return err
		}
		if !retry.Pause(ctx, pauses.NextBackOff()) {
			return fmt.Errorf("object storage gave no page for %v: %v", storagePatience, err) //nolint:errorlint // An io.EOF in it is no damage.
		}
	}
}

// Try fetches one byte of a pack, as a pager would.
func Try(ctx context.Context, address string) error {
	d := newDownloads("")
	defer d.client.CloseIdleConnections()
	return d.attempt(ctx, address, io.Discard, 0, 1)
}

func (d *downloads) attempt(ctx context.Context, address string, to io.Writer, start, length int64) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return os.ErrNotExist
	}
	req.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", start, start+length-1))
	resp, err := d.client.Do(req)
	if err != nil {
		// The cause ends up on the sandbox's record, where neither the signed URL nor the address of storage belongs.
		return errors.New("it did not answer")
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusPartialContent:
		if _, err = io.CopyN(to, resp.Body, length); err != nil && !errors.As(err, new(*os.PathError)) {
			return errors.New("its answer was cut short")
		}
		return err
	case http.StatusNotFound, http.StatusRequestedRangeNotSatisfiable:
		return os.ErrNotExist
	}
	return fmt.Errorf("it answered %d", resp.StatusCode)
}
