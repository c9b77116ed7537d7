package replica

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"github.com/rouse-proxy/rouse/internal/chunks"
)

// The name of a chunked bundle ends in these marks, and the names of the packs that were uploaded with it start with its name.
const chunkedMark, encryptedMark = ".chunks", ".aes"

// urlLife is how long a pager can use the signed URLs of packs.
const urlLife = 12 * time.Hour

// IsChunked reports whether the bundle is an index of chunks, which the first release cannot read.
func (b Bundle) IsChunked() bool { return strings.Contains(b.Key, chunkedMark) }

// Chunks is the part of a Store that reads and writes chunked bundles.
type Chunks struct{ *Store }

// Content is what a bundle is made from.
type Content struct {
	// Dir and Names are files for a tar archive.
	Dir   string
	Names []string
	// Inputs, if set, are stored as chunks instead. Yield is as in chunks.Writer.
	Inputs []chunks.Input
	Yield  func() error
	// Earlier is a bundle of the same sandbox whose packs may be used again. If it IsSuspect, they are read first.
	Earlier   Bundle
	IsSuspect bool
}

func (s Chunks) uploadChunks(ctx context.Context, name string, content Content) (bundle Bundle, err error) {
	if bundle.Key = name + chunkedMark; s.Secret != nil {
		bundle.Key += encryptedMark
	}
	key, err := s.keyOf(bundle.Key)
	if err != nil {
		return bundle, err
	}
	writer := chunks.Writer{Prefix: bundle.Key + ".", Key: key, Yield: content.Yield, Put: func(data []byte, contents *chunks.Index) error {
		_, err := s.put(ctx, contents.Packs[0].Name, data)
		return err
	}}
	if writer.Known, writer.Check, err = s.reusable(ctx, content, key); err != nil {
		return bundle, err
	}
	index, err := writer.Write(content.Inputs)
	if err != nil {
		return bundle, err
	}
	data, err := key.Seal(index.Encode())
	if err != nil {
		return bundle, err
	}
	return s.put(ctx, bundle.Key, data)
}

// reusable returns the chunks of the earlier bundle, and the check that one of its packs is still there.
func (s Chunks) reusable(ctx context.Context, content Content, key chunks.Key) (*chunks.Index, func(*chunks.Index) error, error) {
	earlier := content.Earlier
	if !earlier.IsChunked() || isEncrypted(earlier.Key) != (key != nil) {
		return nil, nil, nil
	}
	known, err := s.ReadIndex(ctx, earlier)
	if errors.Is(err, ErrDamaged) || errors.Is(err, ErrWrongKey) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	listing, cancel := context.WithTimeout(ctx, 3*callTimeout)
	defer cancel()
	sizes, err := s.sizes(listing, path.Dir(earlier.Key)+"/")
	return known, func(reused *chunks.Index) error {
		if pack := reused.Packs[0]; sizes[path.Base(pack.Name)] != pack.Size {
			return ErrDamaged
		} else if content.IsSuspect {
			return s.scanOf(ctx, reused, key).Verify()
		}
		return nil
	}, err
}

// put stores an object in one request, and reads it back.
func (s Chunks) put(ctx context.Context, key string, data []byte) (Bundle, error) {
	digest := sha256.Sum256(data)
	object := Bundle{Key: key, SHA256: hex.EncodeToString(digest[:])}
	writing, cancel := context.WithTimeout(ctx, stallLimit+time.Duration(len(data)/slowestUpload)*time.Second)
	defer cancel()
	options := &blob.WriterOptions{ContentType: "application/octet-stream", BufferSize: max(len(data)+1, leastPart)}
	if err := s.bucket.WriteAll(writing, prefix+key, data, options); err != nil {
		return object, err
	}
	return object, s.verifyObject(ctx, object)
}

// ReadIndex returns the index of a chunked bundle.
func (s Chunks) ReadIndex(ctx context.Context, bundle Bundle) (*chunks.Index, error) {
	key, err := s.keyOf(bundle.Key)
	if err != nil {
		return nil, err
	}
	var data []byte
	if err := s.scan(ctx, bundle, func(_ context.Context, stored io.Reader, _ io.Writer) (err error) {
		data, err = io.ReadAll(stored)
		return err
	}); err != nil {
		return nil, err
	}
	// The checksum has matched, so only the key can be at fault.
	if data, err = key.Open(data); err != nil {
		return nil, ErrWrongKey
	}
	return chunks.Decode(data)
}

// Extract writes files of a chunked bundle into dir, which it does not sync. index is the bundle's, or a part of it.
func (s Chunks) Extract(ctx context.Context, bundle Bundle, index *chunks.Index, dir string) error {
	key, err := s.keyOf(bundle.Key)
	if err != nil {
		return err
	}
	return asDamage(s.scanOf(ctx, index, key).Extract(dir))
}

// Verify reads a whole bundle, of either kind.
func (s Chunks) Verify(ctx context.Context, bundle Bundle) error {
	if !bundle.IsChunked() {
		return s.verifyObject(ctx, bundle)
	}
	index, err := s.ReadIndex(ctx, bundle)
	if err != nil {
		return err
	}
	key, _ := s.keyOf(bundle.Key) // ReadIndex has had it.
	return asDamage(s.scanOf(ctx, index, key).Verify())
}

func asDamage(err error) error {
	if errors.Is(err, chunks.ErrDamaged) {
		return fmt.Errorf("%w: %v", ErrDamaged, err) //nolint:errorlint // It is not the damage of a local image.
	}
	return err
}

// scanOf returns a scan that downloads each pack whole.
func (s Chunks) scanOf(ctx context.Context, index *chunks.Index, key chunks.Key) chunks.Scan {
	return chunks.Scan{Index: index, Key: key, Strict: true, Open: func(pack chunks.Pack) (chunks.Source, error) {
		ctx, alive, cancel := withWatchdog(ctx, stallLimit)
		defer cancel()
		object, err := s.bucket.NewReader(ctx, prefix+pack.Name, nil)
		if gcerrors.Code(err) == gcerrors.NotFound {
			return nil, os.ErrNotExist
		} else if err != nil {
			return nil, fmt.Errorf("fetch a pack: %v", err) //nolint:errorlint // An io.EOF in it is no damage.
		}
		defer object.Close()
		data := make([]byte, min(object.Size(), pack.Size))
		if _, err := io.ReadFull(io.TeeReader(object, alive), data); err != nil {
			return nil, fmt.Errorf("fetch a pack: %v", err) //nolint:errorlint // An io.EOF in it is no damage.
		}
		return downloaded{bytes.NewReader(data)}, nil
	}}
}

// downloaded is a pack in memory.
type downloaded struct{ *bytes.Reader }

func (downloaded) Close() error          { return nil }
func (downloaded) WillNeed(int64, int64) {}

// Sign returns the URLs and the key with which a pager can read the packs of an index. It calls nothing.
func (s Chunks) Sign(ctx context.Context, index *chunks.Index) (urls map[string]string, key chunks.Key, err error) {
	urls = map[string]string{}
	for _, pack := range index.Packs {
		if urls[pack.Name], err = s.bucket.SignedURL(ctx, prefix+pack.Name, &blob.SignedURLOptions{Expiry: urlLife}); err != nil {
			return nil, nil, err
		}
	}
	if len(index.Packs) > 0 {
		key, err = s.keyOf(index.Packs[0].Name)
	}
	return urls, key, err
}
