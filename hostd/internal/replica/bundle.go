package replica

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/klauspost/compress/zstd"
	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"
)

// stallLimit ends a transfer in which no byte moves. The transfer's total time has no limit, since disks can be large.
const stallLimit = 30 * time.Second

// Bundle names stored files. Its object is either an index of chunks, or a tar archive that records holes, compressed with zstd.
type Bundle struct {
	Key    string `json:"key"`
	SHA256 string `json:"sha256"`
}

// An upload goes in parts, of which S3 takes at most 10,000. A part shows no progress until it is complete, so the stall
// limit is extended by the time that the parts in flight and the next one would take at slowestUpload.
const (
	leastPart, mostParts = 5 << 20, 9000
	partsAtOnce          = 2
	slowestUpload        = 64 << 10 // bytes a second
)

// planUpload returns the size of the parts for files that take this many bytes, and how long the upload may seem to stall.
func planUpload(bytes int64) (part int, patience time.Duration) {
	part = int(max(bytes/mostParts, leastPart))
	return part, stallLimit + time.Duration((partsAtOnce+1)*part/slowestUpload)*time.Second
}

// storedSize returns the room that the named files and folders take.
func storedSize(dir string, names []string) (bytes int64) {
	const tarOverhead = 2 << 10
	for _, name := range names {
		_ = filepath.Walk(filepath.Join(dir, name), func(_ string, info fs.FileInfo, err error) error {
			if err == nil { // tar reports what cannot be read.
				bytes += info.Sys().(*syscall.Stat_t).Blocks*512 + tarOverhead
			}
			return nil
		})
	}
	return bytes
}

// watchdog is a writer that cancels a transfer if nothing is written to it for the duration patience.
type watchdog struct {
	*time.Timer
	patience time.Duration
}

func withWatchdog(ctx context.Context, patience time.Duration) (context.Context, watchdog, func()) {
	ctx, cancel := context.WithCancel(ctx)
	timer := time.AfterFunc(patience, cancel)
	return ctx, watchdog{timer, patience}, func() { timer.Stop(); cancel() }
}

func (p watchdog) Write(data []byte) (int, error) {
	p.Reset(p.patience)
	return len(data), nil
}

func runTar(ctx context.Context, in io.Reader, out io.Writer, args ...string) error {
	var complaint bytes.Buffer
	tar := exec.CommandContext(ctx, "tar", append([]string{"--numeric-owner", "--xattrs", "--xattrs-include=user.*", "--xattrs-include=security.capability", "--file=-"}, args...)...)
	tar.Stdin, tar.Stdout, tar.Stderr = in, out, &complaint
	if err := tar.Run(); err != nil {
		return fmt.Errorf("tar: %w: %.500s", err, bytes.TrimSpace(complaint.Bytes()))
	}
	return nil
}

// upload stores a bundle, and reads back what it has sent. After a failure it removes what it has stored.
func (s *Store) upload(ctx context.Context, key string, content Content) (bundle Bundle, err error) {
	if err := s.checkConditionalWrites(ctx); err != nil {
		return bundle, err
	}
	if bundle.Key = key; content.Inputs != nil {
		bundle, err = Chunks{s}.uploadChunks(ctx, key, content)
	} else if bundle.SHA256, err = s.pack(ctx, key, content.Dir, content.Names); err == nil {
		err = s.verifyObject(ctx, bundle)
	}
	if err != nil {
		s.Discard(context.WithoutCancel(ctx), bundle)
	}
	return bundle, err
}

func (s *Store) pack(ctx context.Context, key, dir string, names []string) (digest string, _ error) {
	// An upload that is cancelled leaves its parts in the bucket, unlisted. So only tar
	// ends with ctx, and the upload gets a moment to finish as an object that can be removed.
	part, patience := planUpload(storedSize(dir, names))
	writing, alive, cancel := withWatchdog(context.WithoutCancel(ctx), patience)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(callTimeout, cancel) })()
	object, err := s.bucket.NewWriter(writing, prefix+key, &blob.WriterOptions{ContentType: "application/zstd", MaxConcurrency: partsAtOnce, BufferSize: part})
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	packer, err := zstd.NewWriter(io.MultiWriter(object, sum), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err == nil {
		err = runTar(ctx, nil, io.MultiWriter(packer, alive), append([]string{"--create", "--sparse", "--format=posix", "--directory", dir, "--"}, names...)...)
		err = errors.Join(err, packer.Close())
	}
	return hex.EncodeToString(sum.Sum(nil)), errors.Join(err, object.Close())
}

func (s *Store) verifyObject(ctx context.Context, bundle Bundle) error {
	return s.scan(ctx, bundle, func(context.Context, io.Reader, io.Writer) error { return nil })
}

// scan passes a bundle's bytes to use, and verifies the checksum of the whole bundle. A bad checksum is reported in place
// of an error from use, because the damage would explain that error.
func (s *Store) scan(ctx context.Context, bundle Bundle, use func(ctx context.Context, packed io.Reader, alive io.Writer) error) error {
	ctx, alive, cancel := withWatchdog(ctx, stallLimit)
	defer cancel()
	object, err := s.bucket.NewReader(ctx, prefix+bundle.Key, nil)
	if gcerrors.Code(err) == gcerrors.NotFound {
		return fmt.Errorf("%w: %s is missing", ErrDamaged, bundle.Key)
	} else if err != nil {
		return err
	}
	defer object.Close()
	sum := sha256.New()
	packed := io.TeeReader(object, io.MultiWriter(sum, alive))
	useErr := use(ctx, packed, alive)
	if _, err := io.Copy(io.Discard, packed); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) != bundle.SHA256 {
		return fmt.Errorf("%w: the checksum of %s does not match", ErrDamaged, bundle.Key)
	}
	return useErr
}

// Download unpacks a bundle into an empty folder, which it does not sync. After a failure the folder's content must not be used.
func (s *Store) Download(ctx context.Context, bundle Bundle, dir string) error {
	if bundle.IsChunked() {
		index, err := Chunks{s}.ReadIndex(ctx, bundle)
		if err != nil {
			return err
		}
		return Chunks{s}.Extract(ctx, bundle, index, dir)
	}
	return s.scan(ctx, bundle, func(ctx context.Context, packed io.Reader, alive io.Writer) error {
		unpacker, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return err
		}
		defer unpacker.Close()
		return runTar(ctx, io.TeeReader(unpacker, alive), nil, "--extract", "--same-permissions", "--directory", dir)
	})
}
