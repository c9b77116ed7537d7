package gvisor

import (
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// maxPrefetch bounds what is read ahead of one program.
const maxPrefetch = 16 << 20

// prefetch starts reading the services' programs, before any guest code can
// change them. The disk has just been mounted, so none of it is cached. Any
// failure only leaves the reading to the guest.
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
			if info, err := root.Stat(name); err != nil || !info.Mode().IsRegular() {
				continue
			}
			if file, err := root.Open(name); err == nil {
				// One call reads no further than the device's own limit.
				for offset := int64(0); offset < maxPrefetch; offset += 512 << 10 {
					_ = unix.Fadvise(int(file.Fd()), offset, 512<<10, unix.FADV_WILLNEED)
				}
				_ = file.Close()
			}
		}
	}
}
