package replica

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"gocloud.dev/blob"
	_ "gocloud.dev/blob/s3blob"
)

// oddS3 does what S3 may, and the stores of the other tests never do. It lists the greatest key first.
type oddS3 struct {
	mu      sync.Mutex
	objects map[string][]byte
	// nextPut is the status of the next PUT. With 500 it takes effect first, as if only its answer were lost.
	nextPut int
}

func (s *oddS3) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := strings.TrimPrefix(r.URL.Path, "/bucket/")
	refuse := func(status int, code string) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
	}
	switch content, exists := s.objects[key]; {
	case r.URL.Query().Has("list-type"):
		fmt.Fprint(w, "<ListBucketResult>")
		for _, key := range slices.Backward(slices.Sorted(maps.Keys(s.objects))) {
			if strings.HasPrefix(key, r.URL.Query().Get("prefix")) {
				fmt.Fprintf(w, "<Contents><Key>%s</Key><Size>1</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>", key)
			}
		}
		fmt.Fprint(w, "</ListBucketResult>")
	case r.Method == http.MethodGet && exists:
		_, _ = w.Write(content)
	case r.Method == http.MethodGet:
		refuse(http.StatusNotFound, "NoSuchKey")
	case s.nextPut == http.StatusConflict:
		s.nextPut = 0
		refuse(http.StatusConflict, "ConditionalRequestConflict")
	case exists:
		refuse(http.StatusPreconditionFailed, "PreconditionFailed")
	default:
		if s.objects[key], _ = io.ReadAll(r.Body); s.nextPut != 0 {
			refuse(s.nextPut, "InternalError")
		}
		s.nextPut = 0
	}
}

func TestOwnershipHoldsOnAnOddStore(t *testing.T) {
	odd := &oddS3{objects: map[string][]byte{}}
	server := httptest.NewServer(odd)
	defer server.Close()
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	bucket, err := blob.OpenBucket(t.Context(), "s3://bucket?region=test&anonymous=true&use_path_style=true&endpoint="+server.URL)
	must(t, err)
	s, id := New(bucket, "a"), uuid.New()
	for i, status := range []int{0, http.StatusConflict, http.StatusInternalServerError} {
		odd.mu.Lock()
		odd.nextPut = status
		odd.mu.Unlock()
		entry := Entry{Generation: int64(i + 2), Replica: &Replica{Bundle: Bundle{Key: fmt.Sprint(i)}}}
		if won, err := s.Append(t.Context(), id, entry); !won {
			t.Fatalf("with a first answer of %d: %v", status, err)
		}
		if won, err := New(bucket, "b").Append(t.Context(), id, entry); won || err != nil {
			t.Fatalf("a second host: %t, %v", won, err)
		}
	}
	latest, err := s.Latest(t.Context(), id)
	last, lastErr := s.LastReplica(t.Context(), id)
	if must(t, errors.Join(err, lastErr)); latest.Generation != 4 || last.Bundle.Key != "2" {
		t.Fatalf("the latest is %+v, and the last replica %+v", latest, last)
	}
}

func TestUploadOfAnySizeFitsItsPartsAndHasTimeToClose(t *testing.T) {
	for _, size := range []int64{0, 40 << 30, 1<<40 + 40<<30} { // The last is the most memory and disk.
		part, patience := planUpload(size)
		if parts := (size + size/100) / int64(part); parts >= 10_000 || part < 5<<20 || part > 5<<30 {
			t.Errorf("%d bytes go in %d parts of %d", size, parts, part)
		}
		if atOneMegabit := time.Duration(3*part*8) * time.Microsecond; patience < atOneMegabit {
			t.Errorf("three parts of %d bytes take %v on a slow link, and get %v", part, atOneMegabit, patience)
		}
	}
}
