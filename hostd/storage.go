package hostd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"gocloud.dev/blob"
	_ "gocloud.dev/blob/s3blob" // Registers s3://.
)

// checkStorage refuses Google Cloud Storage and Azure URLs, which people are likely to try, with an error
// that says that Rouse needs S3.
func checkStorage(url string) error {
	scheme, _, _ := strings.Cut(url, "://")
	if other := map[string]string{"gs": "Google Cloud Storage", "azblob": "Azure Blob Storage"}[strings.ToLower(scheme)]; other != "" {
		return fmt.Errorf("--storage cannot be %s; Rouse needs an S3-compatible bucket with conditional writes, given as s3://BUCKET?region=REGION", other)
	}
	return nil
}

// openBucket returns nil if there is no object storage. It does not dial, so a daemon starts during an outage.
func openBucket(ctx context.Context, url string) (*blob.Bucket, error) {
	if url == "" {
		return nil, nil
	}
	// Rouse checks what it reads. The S3 client would also write a line, not in JSON, for each answer that has no checksum.
	separator := map[bool]string{false: "?", true: "&"}[strings.Contains(url, "?")]
	bucket, err := blob.OpenBucket(ctx, url+separator+"response_checksum_validation=when_required")
	if err != nil {
		return nil, fmt.Errorf("--storage must be like s3://BUCKET?region=REGION: %w", err)
	}
	return bucket, nil
}

// storageKey reads the operator's key, which is nil if there is none. How an editor ends or starts the file makes no difference.
func (c *Config) storageKey() ([]byte, error) {
	const shortest = 32
	if c.StorageKey == "" {
		return nil, nil
	} else if c.Storage == "" {
		return nil, errors.New("--storage-key needs --storage")
	}
	text, err := os.ReadFile(c.StorageKey)
	if err != nil {
		return nil, fmt.Errorf("--storage-key must be the path of a file: %w", err)
	}
	key := bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF")))
	if len(key) < shortest || bytes.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, fmt.Errorf("%s must hold one word of at least %d ASCII characters; `openssl rand -hex 32` makes one", c.StorageKey, shortest)
	}
	return key, nil
}
