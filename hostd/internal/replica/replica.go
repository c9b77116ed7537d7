// Package replica keeps copies of sandboxes, snapshots and templates in object
// storage, and records there which host owns each sandbox.
package replica

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"github.com/rouse-proxy/rouse/internal/retry"
)

// prefix versions the layout, and the format of every object in it:
//
//	owners/ID/N          an Entry; N falls as the generation rises, so the least name is the latest
//	sandboxes/ID/G-X     a Bundle that was uploaded in generation G
//	sandboxes/ID/G-X.chunks[.aes]    the same as an index of chunks, whose packs have names that start as its does
//	KIND/ID/X            the Bundle of a snapshot, template or agent
//	KIND/ID/index.json   its index, written once the bundle is verified
//	snapshots/ID/deleted the mark of a deleted snapshot
const prefix = "v1/"

// callTimeout bounds each call for a small object. A wake can be waiting behind it.
const callTimeout = 5 * time.Second

// ErrDamaged means that object storage answers, and does not have what was stored.
var ErrDamaged = errors.New("its copy in object storage is damaged")

// Store is one host's use of a bucket.
type Store struct {
	bucket *blob.Bucket
	host   string
	Secret
	// conditionalWritesWork is set once the bucket has been seen to refuse a second create of one key.
	conditionalWritesWork atomic.Bool
}

// New returns the store of the host with this ID. It does not dial.
func New(bucket *blob.Bucket, host string) *Store { return &Store{bucket: bucket, host: host} }

// create writes a small object unless it exists, and reports whether the object is then this one.
func (s *Store) create(ctx context.Context, key string, value any) (bool, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for pauses := retry.Doubling(20*time.Millisecond, callTimeout); ; {
		err = s.bucket.WriteAll(ctx, prefix+key, data, &blob.WriterOptions{ContentType: "application/json", IfNotExist: true})
		// S3 answers 409 while another conditional write of the key is under way, and asks for a retry.
		if status, ok := errors.AsType[httpFailure](err); !ok || status.HTTPStatusCode() != http.StatusConflict {
			break
		}
		if !retry.Pause(ctx, pauses.NextBackOff()) {
			return false, err
		}
	}
	if gcerrors.Code(err) != gcerrors.FailedPrecondition {
		return err == nil, err
	}
	// The client sends a PUT again when its answer is lost, and the repeat then fails on the object that we have just written.
	found, err := s.bucket.ReadAll(ctx, prefix+key)
	if gcerrors.Code(err) == gcerrors.NotFound {
		return false, nil // The object has been removed meanwhile.
	}
	return err == nil && bytes.Equal(found, data), err
}

// httpFailure is an error of the S3 client's that has a status.
type httpFailure interface {
	error
	HTTPStatusCode() int
}

// sizes lists the objects under a folder, with their sizes.
func (s *Store) sizes(ctx context.Context, folder string) (map[string]int64, error) {
	sizes := map[string]int64{}
	for objects := s.bucket.List(&blob.ListOptions{Prefix: prefix + folder}); ; {
		object, err := objects.Next(ctx)
		if errors.Is(err, io.EOF) {
			return sizes, nil
		} else if err != nil {
			return nil, err
		}
		sizes[object.Key[len(prefix+folder):]] = object.Size
	}
}

// names lists the objects under a folder, least first. Some stores, such as S3's directory buckets, list in no order.
func (s *Store) names(ctx context.Context, folder string) ([]string, error) {
	sizes, err := s.sizes(ctx, folder)
	return slices.Sorted(maps.Keys(sizes)), err
}

// read decodes a small object, and reports whether it exists.
func (s *Store) read(ctx context.Context, key string, into any) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	data, err := s.bucket.ReadAll(ctx, prefix+key)
	if gcerrors.Code(err) == gcerrors.NotFound {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return true, fmt.Errorf("%w: %s: %w", ErrDamaged, key, err)
	}
	return true, nil
}

// sweep removes the objects under a folder for whose names keep returns false.
func (s *Store) sweep(ctx context.Context, folder string, keep func(name string) bool) error {
	listing, cancel := context.WithTimeout(ctx, 3*callTimeout)
	defer cancel()
	names, err := s.names(listing, folder)
	for _, name := range slices.DeleteFunc(names, keep) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		err := s.bucket.Delete(ctx, prefix+folder+name)
		if cancel(); err != nil && gcerrors.Code(err) != gcerrors.NotFound {
			return err
		}
	}
	return err
}

// checkConditionalWrites refuses a bucket that ignores If-None-Match, as older S3 servers do. Two hosts could both own a sandbox there.
func (s *Store) checkConditionalWrites(ctx context.Context) error {
	if s.conditionalWritesWork.Load() {
		return nil
	}
	key := "probes/" + s.host + "/" + rand.Text()
	if _, err := s.create(ctx, key, "first"); err != nil {
		return err
	}
	again, err := s.create(ctx, key, "second")
	_ = s.bucket.Delete(ctx, prefix+key) // An object that is not removed costs a few bytes.
	if again {
		return errors.New("the object storage does not support conditional writes (If-None-Match), which keep a sandbox to one owner")
	}
	s.conditionalWritesWork.Store(err == nil)
	return err
}
