package replica

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/uuid"
	"gocloud.dev/blob/memblob"

	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/internal/chunks"
)

func contentOf(disk []byte, earlier Bundle) Content {
	return Content{Inputs: []chunks.Input{{Name: "disk", Size: int64(len(disk)), Data: bytes.NewReader(disk)}}, Yield: func() error { return nil }, Earlier: earlier}
}

func wantDisk(t *testing.T, s *Store, bundle Bundle, disk []byte) {
	t.Helper()
	dir := t.TempDir()
	must(t, s.Download(t.Context(), bundle, dir))
	if got, _ := os.ReadFile(filepath.Join(dir, "disk")); !bytes.Equal(got, disk) {
		t.Error("the disk differs")
	}
}

func TestEachUploadSendsWhatIsNewAndTidyKeepsWhatIsUsed(t *testing.T) {
	s, ctx, id, disk := New(memblob.OpenBucket(nil), "a"), t.Context(), uuid.New(), make([]byte, 2<<20)
	var last Bundle
	for generation, changed := range []int{len(disk), 10, 10, len(disk), 10} {
		_, _ = rand.Read(disk[:changed])
		before, _ := s.sizes(ctx, bundlesOf(id))
		var err error
		last, err = s.Upload(ctx, id, int64(generation), contentOf(disk, last))
		must(t, err)
		must(t, s.Tidy(ctx, id, Entry{Generation: int64(generation + 1), Replica: &Replica{Bundle: last}}))
		after, _ := s.sizes(ctx, bundlesOf(id))
		var sent, stored int
		for name, size := range after {
			stored, sent = stored+int(size), sent+int(size-before[name])
		}
		if wantDisk(t, s, last, disk); sent > changed+len(disk)/10 || stored > len(disk)*11/10 {
			t.Errorf("a change of %d bytes sent %d, and storage has %d", changed, sent, stored)
		}
	}
}

func TestDamageToAnyObjectIsNoticedAndNotInherited(t *testing.T) {
	s, ctx, id, disk := New(memblob.OpenBucket(nil), "a"), t.Context(), uuid.New(), make([]byte, 1<<20)
	_, _ = rand.Read(disk)
	first, err := s.Upload(ctx, id, 1, contentOf(disk, Bundle{}))
	must(t, err)
	names, _ := s.names(ctx, bundlesOf(id))
	for _, name := range names {
		key := prefix + bundlesOf(id) + name
		whole, _ := s.bucket.ReadAll(ctx, key)
		flipped := bytes.Clone(whole)
		flipped[len(whole)/2] ^= 1
		for _, damaged := range [][]byte{flipped, whole[:len(whole)/2], nil} {
			if must(t, s.bucket.WriteAll(ctx, key, damaged, nil)); damaged == nil {
				must(t, s.bucket.Delete(ctx, key))
			}
			if err := s.Download(ctx, first, t.TempDir()); !errors.Is(err, ErrDamaged) {
				t.Errorf("with %d of the %d bytes of %s, a download gave %v", len(damaged), len(whole), name, err)
			}
			content := contentOf(disk, first)
			content.IsSuspect = len(damaged) == len(whole) // A listing shows the other faults.
			next, err := s.Upload(ctx, id, 2, content)
			must(t, err)
			wantDisk(t, s, next, disk)
			s.Discard(ctx, next)
		}
		must(t, s.bucket.WriteAll(ctx, key, whole, nil))
	}
}

func TestEncryptedReplicaShowsNothingAndNeedsItsKey(t *testing.T) {
	bucket, ctx, id, secret := memblob.OpenBucket(nil), t.Context(), uuid.New(), rand.Text()
	s, disk := New(bucket, "a"), []byte(secret)
	s.Secret = []byte("the operator's key")
	bundle, err := s.Upload(ctx, id, 1, contentOf(disk, Bundle{}))
	must(t, err)
	described, err := s.Describe(bundle, manifest.Manifest{Env: map[string]string{"TOKEN": secret}})
	must(t, err)
	must(t, s.Share(ctx, Snapshot("one"), contentOf(disk, Bundle{}), &manifest.Snapshot{Source: manifest.Manifest{Secret: secret}}))
	stored, _ := json.Marshal(described)
	names, _ := s.names(ctx, "")
	for _, name := range names {
		data, _ := bucket.ReadAll(ctx, prefix+name)
		stored = append(stored, data...)
	}
	if bytes.Contains(stored, disk) {
		t.Error("storage has the secret in the clear")
	}
	wantDisk(t, s, bundle, disk)
	m, err1 := s.ManifestOf(described)
	index, err2 := s.Index(ctx, Snapshot("one"))
	if must(t, errors.Join(err1, err2)); m.Env["TOKEN"] != secret || index.Snapshot.Source.Secret != secret {
		t.Error("the manifests did not come back")
	}
	for _, s.Secret = range []Secret{nil, []byte("another key")} {
		_, err := s.ManifestOf(described)
		if downloadErr := s.Download(ctx, bundle, t.TempDir()); !errors.Is(err, ErrWrongKey) || !errors.Is(downloadErr, ErrWrongKey) {
			t.Errorf("with the key %q: %v, %v", s.Secret, err, downloadErr)
		}
	}
}
