package gvisor

import (
	"os"
	"path"
	"strings"

	"github.com/rouse-proxy/rouse/internal/readahead"
)

// maxPrefetch bounds what is read ahead of one program.
const maxPrefetch = 16 << 20

// prefetch opens the services' programs, before any guest code can change them, and starts reading them. The disk has just
// been mounted, so none of its files are cached. Any failure only leaves the reading to the guest.
func (p place) prefetch() {
	root, err := os.OpenRoot(p.Path(rootMount))
	if err != nil {
		return
	}
	defer root.Close()
	for _, service := range p.Guest.Config.Services {
		program, _, _ := strings.Cut(strings.TrimPrefix(service.Cmd, "exec "), " ")
		for _, dir := range []string{".", "usr/local/bin", "usr/bin"} {
			name := path.Join(dir, program)
			info, err := root.Stat(name)
			if err != nil || !info.Mode().IsRegular() {
				continue
			}
			if file, err := root.Open(name); err == nil {
				go readAhead(file, min(info.Size(), maxPrefetch))
			}
		}
	}
}

// readAhead runs while the runtime starts. Release waits for it, as for any user of the disk.
func readAhead(file *os.File, size int64) {
	defer file.Close()
	readahead.Start(file, 0, size)
}
