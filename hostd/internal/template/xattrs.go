package template

import (
	"archive/tar"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/hostd/internal/xattrs"
)

// isKept reports whether an extended attribute means something to a guest, and nothing to the host. The host's overlayfs and
// security modules would obey the others.
func isKept(attribute string) bool {
	return attribute == "security.capability" || strings.HasPrefix(attribute, "user.") && !strings.HasPrefix(attribute, "user.overlay.")
}

// setAttributes gives a file or a folder the extended attributes in its header. It has to follow the change of owner, which clears capabilities.
func (u *unpacker) setAttributes(name string, header *tar.Header) error {
	for _, record := range slices.Sorted(maps.Keys(header.PAXRecords)) {
		attribute, isAttribute := strings.CutPrefix(record, xattrs.RecordPrefix)
		if !isAttribute || u.plain {
			continue
		} else if !isKept(attribute) || header.Typeflag == tar.TypeSymlink {
			u.dropped.add("extended attributes other than user.* and security.capability", attribute+" of /"+name)
			continue
		}
		file, err := u.root.Open(name)
		if err != nil {
			return err
		}
		err = unix.Fsetxattr(int(file.Fd()), attribute, []byte(header.PAXRecords[record]), 0)
		if _ = file.Close(); err != nil {
			u.dropped.add("extended attributes that the host's filesystem refused", attribute+" of /"+name)
			continue
		}
		u.keptAttributes = true
	}
	return nil
}
