// Package readahead asks the kernel to read part of a file that will soon be needed.
package readahead

import (
	"os"

	"golang.org/x/sys/unix"
)

// Start begins to read a range into the page cache, and does not wait for it.
func Start(file *os.File, offset, length int64) {
	// One call reads no further than the device's own limit.
	const step = 512 << 10
	for end := offset + length; offset < end; offset += step {
		_ = unix.Fadvise(int(file.Fd()), offset, min(step, end-offset), unix.FADV_WILLNEED) // It is only advice.
	}
}
