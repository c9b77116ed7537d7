package agent

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/internal/tunnel"
)

// worthReturning is the least room that the image must take beyond the guest's files.
const worthReturning = 32 << 20

// These are from Linux's fs.h and fsmap.h.
const (
	ioctlFreeze, ioctlThaw, ioctlGetMap = 0xc0045877, 0xc0045878, 0xc0c0583b
	specialOwner, lastMapping           = 0x10, 0x20
	ownerFree                           = 1
)

// mapping is a struct fsmap, and mapQuery a struct fsmap_head with room for its answer.
type mapping struct {
	device, flags                   uint32
	physical, owner, offset, length uint64
	_                               [3]uint64
}

type mapQuery struct {
	_, _, room, count uint32
	_                 [6]uint64
	from, to          mapping
	found             [1024]mapping
}

// lendFreeSpace lists the free blocks of a virtual machine's disk, and keeps them free until the host has punched them out
// of the image. Firecracker's disk takes no discards, and the host must not parse a guest's filesystem.
func lendFreeSpace(w http.ResponseWriter, r *http.Request) error {
	root, err := os.Open("/")
	if err != nil {
		return err
	}
	defer root.Close()
	var fs unix.Statfs_t
	allocated, _ := strconv.ParseInt(r.URL.Query().Get("allocated"), 10, 64) // With 0, nothing is listed.
	thaw, free := func() {}, []agentapi.Extent{}
	if err = unix.Fstatfs(int(root.Fd()), &fs); err == nil && allocated-int64(fs.Blocks-fs.Bfree)*fs.Bsize > worthReturning {
		// A freeze also commits the journal, so no crash can bring back a file that had these blocks.
		if err = unix.IoctlSetInt(int(root.Fd()), ioctlFreeze, 0); err == nil {
			thaw = func() { _ = unix.IoctlSetInt(int(root.Fd()), ioctlThaw, 0) } // It fails only if a program has done it.
			free, err = freeExtents(root)
		}
	}
	if err != nil {
		thaw()
		return sandbox.Errorf(sandbox.CodeFailed, "list the disk's free space: %v", err)
	}
	host, err := tunnel.Accept(w)
	if err == nil {
		defer host.Close()
		if json.NewEncoder(host).Encode(free) == nil {
			_, _ = host.Read(make([]byte, 1)) // The host is done, or has died.
		}
	}
	thaw()
	return nil
}

func freeExtents(root *os.File) (free []agentapi.Extent, _ error) {
	query := &mapQuery{to: mapping{device: math.MaxUint32, flags: math.MaxUint32, physical: math.MaxUint64, owner: math.MaxUint64, offset: math.MaxUint64}}
	query.room = uint32(len(query.found))
	for query.from.flags&lastMapping == 0 && len(free)+len(query.found) <= agentapi.MaxExtents {
		if err := ioctl(int(root.Fd()), ioctlGetMap, unsafe.Slice((*byte)(unsafe.Pointer(query)), unsafe.Sizeof(*query))); err != nil {
			return nil, fmt.Errorf("FS_IOC_GETFSMAP: %w", err)
		} else if query.count == 0 {
			break
		}
		for _, found := range query.found[:query.count] {
			if query.from = found; found.flags&specialOwner != 0 && found.owner == ownerFree {
				free = append(free, agentapi.Extent{Offset: int64(found.physical), Length: int64(found.length)})
			}
		}
	}
	return free, nil
}
