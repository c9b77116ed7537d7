// Package xattrs reads a file's extended attributes in the form that a tar header holds them.
package xattrs

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// RecordPrefix starts the name of each record of a tar header that holds an extended attribute.
const RecordPrefix = "SCHILY.xattr."

// Records returns the attributes whose names keep accepts. A filesystem that has no attributes gives none.
func Records(file *os.File, keep func(name string) bool) map[string]string {
	fd := int(file.Fd())
	if size, _ := unix.Flistxattr(fd, nil); size <= 0 {
		return nil
	}
	const most = 64 << 10 // Linux's limit on the list of names, and on each value
	names, value, records := make([]byte, most), make([]byte, most), map[string]string{}
	size, _ := unix.Flistxattr(fd, names)
	for name := range strings.SplitSeq(string(names[:max(size, 0)]), "\x00") {
		if size, err := unix.Fgetxattr(fd, name, value); err == nil && keep(name) {
			records[RecordPrefix+name] = string(value[:size])
		}
	}
	return records
}
