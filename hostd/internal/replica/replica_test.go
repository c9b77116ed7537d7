package replica

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/uuid"
	"gocloud.dev/blob/memblob"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestBundleKeepsHolesAndNoticesDamage(t *testing.T) {
	const size = 40 << 30
	s, dir, ctx := New(memblob.OpenBucket(nil), "a"), t.TempDir(), t.Context()
	disk, err := os.Create(filepath.Join(dir, "disk"))
	must(t, err)
	_, err = disk.WriteAt([]byte("middle"), size/2)
	must(t, errors.Join(err, disk.Truncate(size), disk.Close()))
	bundle, err := s.Upload(ctx, uuid.New(), 1, Content{Dir: dir, Names: []string{"disk"}})
	must(t, err)

	dir = t.TempDir()
	must(t, s.Download(ctx, bundle, dir))
	disk, err = os.Open(filepath.Join(dir, "disk"))
	must(t, err)
	defer disk.Close()
	middle := make([]byte, 6)
	_, readErr := disk.ReadAt(middle, size/2)
	info, err := disk.Stat()
	must(t, errors.Join(err, readErr))
	if taken := info.Sys().(*syscall.Stat_t).Blocks * 512; string(middle) != "middle" || info.Size() != size || taken > 1<<20 {
		t.Fatalf("got %q in a file of %d bytes that takes %d", middle, info.Size(), taken)
	}

	whole, err := s.bucket.ReadAll(ctx, prefix+bundle.Key)
	must(t, err)
	flipped := bytes.Clone(whole)
	flipped[len(flipped)/2] ^= 1
	for name, content := range map[string][]byte{"flipped": flipped, "cut": whole[:len(whole)-1], "empty": nil} {
		must(t, s.bucket.WriteAll(ctx, prefix+bundle.Key, content, nil))
		if err := s.Download(ctx, bundle, t.TempDir()); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestEachGenerationHasOneOwner(t *testing.T) {
	bucket, id := memblob.OpenBucket(nil), uuid.New()
	var winners atomic.Int64
	var hosts sync.WaitGroup
	for i := range 16 {
		hosts.Go(func() {
			if _, err := New(bucket, fmt.Sprint(i)).Advance(t.Context(), id, 1, Entry{}); err == nil {
				winners.Add(1)
			} else if !errors.As(err, new(Superseded)) {
				t.Error(err)
			}
		})
	}
	if hosts.Wait(); winners.Load() != 1 {
		t.Fatalf("%d hosts own it", winners.Load())
	}
}

func TestHostThatIsFarBehindStaysFencedAfterTidying(t *testing.T) {
	bucket, id, ctx := memblob.OpenBucket(nil), uuid.New(), t.Context()
	old, owner := New(bucket, "old"), New(bucket, "owner")
	entry := Entry{Replica: &Replica{Bundle: Bundle{Key: "the replica"}}}
	var err error
	// The owner never records what it wrote, as if it died each time.
	for range 3 {
		entry.Generation, err = owner.Advance(ctx, id, 1, entry)
		must(t, errors.Join(err, owner.Tidy(ctx, id, entry)))
	}
	_, err = owner.Advance(ctx, id, entry.Generation, Entry{})
	must(t, err)
	for known := range int64(5) {
		if _, err := old.Advance(ctx, id, known, Entry{}); !errors.As(err, new(Superseded)) {
			t.Fatalf("after generation %d: %v", known, err)
		}
	}
	if err := old.RecordDeletion(ctx, id, true); !errors.As(err, new(Superseded)) {
		t.Fatalf("deleting the old copy: %v", err)
	}
	latest, err := old.Latest(ctx, id)
	last, lastErr := old.LastReplica(ctx, id)
	if must(t, errors.Join(err, lastErr)); latest.Generation != 5 || latest.Replica != nil || last.Bundle.Key != "the replica" {
		t.Fatalf("the latest is %+v, and the last replica %+v", latest, last)
	}

	must(t, old.RecordDeletion(ctx, id, false))
	_, err = owner.Advance(ctx, id, 5, Entry{})
	if later, _ := errors.AsType[Superseded](err); !later.By.Deleted {
		t.Fatalf("after a deletion: %v", err)
	}
}
