package disk

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/internal/readahead"
)

// smallDisk is the most data that Prefetch reads. More would delay the memory image, which is read at the same time.
const smallDisk = 16 << 20

// Prefetch starts to read an image that holds little into the page cache. The mount and then the guest would read it piece by
// piece, and on a busy host each piece waits its turn.
func Prefetch(image string) {
	file, err := os.Open(image)
	if err != nil {
		return // The mount reports it.
	}
	defer file.Close()
	if Allocated(image) > smallDisk {
		return
	}
	for end := int64(0); ; {
		start, err := file.Seek(end, unix.SEEK_DATA)
		if err == nil {
			end, err = file.Seek(start, unix.SEEK_HOLE)
		}
		if err != nil {
			return
		}
		readahead.Start(file, start, end-start)
	}
}
