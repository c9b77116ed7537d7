package hostd

import (
	"context"
	"fmt"

	"gocloud.dev/blob"
	_ "gocloud.dev/blob/s3blob" // Registers s3://.
)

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
