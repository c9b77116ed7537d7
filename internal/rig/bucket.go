package rig

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
)

// Seaweed is the program that serves S3's API.
const Seaweed = ".tools/seaweedfs/bin/weed"

// Bucket is a bucket of SeaweedFS, on loopback.
type Bucket struct {
	Address string
	client  *Client
}

// BucketURL returns the value of --storage for a bucket that answers at an address.
func BucketURL(address string) string {
	return "s3://rouse?region=test&use_path_style=true&endpoint=http://" + address
}

// StartBucket starts SeaweedFS. Each that runs at one time needs another number.
func StartBucket(t T, number int) *Bucket {
	port := func(i int) int { return 9300 + 10*number + i }
	weed := Start(t, nil, Path(Seaweed), "server", "-dir", t.TempDir(), "-ip", "127.0.0.1", "-s3", "-s3.iam=false", "-s3.port.iceberg=0",
		"-master.telemetry=false", "-master.raftHashicorp", "-master.electionTimeout=200ms", "-master.heartbeatInterval=100ms",
		"-master.volumeSizeLimitMB=4096", "-volume.max=32", "-volume.minFreeSpace=0",
		fmt.Sprint("-master.port=", port(0)), fmt.Sprint("-volume.port=", port(1)), fmt.Sprint("-filer.port=", port(2)), fmt.Sprint("-s3.port=", port(3)),
		fmt.Sprint("-filer.localSocket=/run/filer", number), fmt.Sprint("-s3.localSocket=/run/s3", number))
	t.Cleanup(func() {
		weed.Signal(syscall.SIGKILL)
		for i, part := range []string{"master", "volume", "filer", "s3"} {
			_ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-1%d.sock", part, port(i))) // No flag moves these.
		}
	})
	b := &Bucket{Address: fmt.Sprint("127.0.0.1:", port(3))}
	b.client = NewClient(t, b.Address)
	Eventually(t, "SeaweedFS stores an object", func() bool {
		b.Call("PUT", "", "")
		return b.Call("PUT", "/ready", strings.Repeat("x", 1<<16)).Status == http.StatusOK
	})
	return b
}

// Call makes one request of the bucket.
func (b *Bucket) Call(method, path, body string) Reply {
	return b.client.Do(b.client.Request(method, "http://"+b.Address+"/rouse"+path, strings.NewReader(body)))
}

// Objects returns the sizes of the first thousand of Rouse's objects under a prefix, by their keys.
func (b *Bucket) Objects(prefix string) map[string]int64 {
	var list struct {
		Contents []struct {
			Key  string
			Size int64
		}
	}
	Must(b.client.t, xml.Unmarshal([]byte(b.Call("GET", "?list-type=2&prefix=v1/"+prefix, "").Want(http.StatusOK).Body), &list))
	sizes := map[string]int64{}
	for _, object := range list.Contents {
		sizes[object.Key] = object.Size
	}
	return sizes
}
