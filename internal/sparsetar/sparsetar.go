// Package sparsetar reads and writes the files of backups and exports: tar archives, one after another, compressed with zstd.
// `tar --extract --zstd --ignore-zeros` unpacks one too. GNU tar packs the folders, because archive/tar cannot write holes.
package sparsetar

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"
)

// Compress calls fill to add to a new file. After a failure the file lacks its end, so that Extract refuses it.
func Compress(out io.Writer, fill func(archive io.Writer) error) error {
	packer, err := zstd.NewWriter(out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err == nil {
		err = fill(packer)
	}
	if err != nil {
		return err
	}
	return packer.Close()
}

// AddJSON adds a file that holds value.
func AddJSON(archive io.Writer, name string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	w := tar.NewWriter(archive)
	if err = w.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(data)), ModTime: time.Now()}); err == nil {
		_, err = w.Write(data)
	}
	return cmp.Or(err, w.Close())
}

// Add adds the named entries of dir, with all that is in them, under the folder as. The name "." stands for dir itself. No file may be written to meanwhile.
func Add(ctx context.Context, archive io.Writer, dir, as string, names ...string) error {
	// The flag S keeps the targets of symbolic links as they are.
	err := run(ctx, nil, archive, append([]string{"--create", "--sparse", "--format=posix", "--directory", dir, "--transform=s,^," + as + "/,S", "--"}, names...)...)
	// Status 1 means that a file has changed, and tar counts a new or removed hard link as a change.
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return nil
	}
	return err
}

func run(ctx context.Context, in io.Reader, out io.Writer, args ...string) error {
	var complaint bytes.Buffer
	tar := exec.CommandContext(ctx, "tar", append([]string{"--numeric-owner", "--xattrs", "--xattrs-include=user.*",
		"--xattrs-include=security.capability", "--xattrs-include=trusted.overlay.*", "--file=-"}, args...)...)
	tar.Stdin, tar.Stdout, tar.Stderr = in, out, &complaint
	if err := tar.Run(); err != nil {
		return fmt.Errorf("tar: %w: %.500s", err, bytes.TrimSpace(complaint.Bytes()))
	}
	return nil
}

func decompress(in io.Reader) (*zstd.Decoder, error) {
	return zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(64<<20))
}

// maxHeader bounds what Peek reads.
const maxHeader = 16 << 20

// Peek decodes the first entry of a file, which must have this name. It returns a reader of the whole file.
func Peek(in io.Reader, name string, into any) (io.Reader, error) {
	var seen bytes.Buffer
	unpacker, err := decompress(io.TeeReader(io.LimitReader(in, maxHeader), &seen))
	if err != nil {
		return nil, err
	}
	defer unpacker.Close()
	archive := tar.NewReader(io.LimitReader(unpacker, maxHeader))
	if header, err := archive.Next(); err != nil || header.Name != name {
		return nil, fmt.Errorf("it does not begin with %s", name)
	}
	return io.MultiReader(&seen, in), json.NewDecoder(archive).Decode(into)
}

// ErrDamaged marks a file that is not as it was written.
var ErrDamaged = errors.New("it is cut short or damaged")

// Extract unpacks a trusted file into a folder, and syncs it. After a failure the folder's content must not be used.
func Extract(ctx context.Context, in io.Reader, dir string) error {
	unpacker, err := decompress(in)
	if err != nil {
		return err
	}
	defer unpacker.Close()
	source := &remembering{from: unpacker}
	if err = run(ctx, source, nil, "--extract", "--ignore-zeros", "--same-permissions", "--directory", dir); source.err != nil && !errors.Is(source.err, io.EOF) {
		return fmt.Errorf("%w: %w", ErrDamaged, source.err)
	} else if err != nil {
		return err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(folder.Fd())), folder.Close())
}

// remembering keeps a reader's error, which explains whatever tar then says.
type remembering struct {
	from io.Reader
	err  error
}

func (r *remembering) Read(data []byte) (n int, _ error) {
	n, r.err = r.from.Read(data)
	return n, r.err
}
