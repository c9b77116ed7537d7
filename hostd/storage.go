package hostd

import (
	"context"
	"fmt"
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
	bucket, err := blob.OpenBucket(ctx, url)
	if err != nil {
		return nil, fmt.Errorf("--storage must be like s3://BUCKET?region=REGION: %w", err)
	}
	return bucket, nil
}
