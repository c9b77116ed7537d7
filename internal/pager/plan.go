// Package pager gives a restored guest the pages of its memory image as it needs them, and checks each on the way.
//
// The pager is a process of its own, rouse-pager, in the machine's cgroup. So a guest whose pages are still loading
// outlives the host daemon. It ends when the guest has all its pages.
package pager

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/rouse-proxy/rouse/internal/chunks"
)

// The entries of a sandbox's folder that the pager knows.
const (
	// ImageDir has the files of the memory image. An index names them as "memory/NAME".
	ImageDir = "memory"
	// WorkingSet lists the memory that a guest waited for as it woke. The pager writes one beside ImageDir, and reads the one in it.
	WorkingSet = "working-set"
)

// Image says where a memory image is.
type Image struct {
	// Dir is the sandbox's folder, and Index the name of the image's index in ImageDir.
	Dir, Index string
	// URLs has a signed URL for each pack, if the packs are in object storage. Key decrypts them.
	URLs map[string]string
	Key  chunks.Key
}

// ReadIndex loads the image's index.
func (i Image) ReadIndex() (*chunks.Index, error) {
	data, err := os.ReadFile(filepath.Join(i.Dir, ImageDir, i.Index))
	if os.IsNotExist(err) {
		return nil, fmt.Errorf("%w: %w", chunks.ErrDamaged, err)
	} else if err != nil {
		return nil, err
	}
	return chunks.Decode(data)
}

// Opener returns the function that opens the image's packs.
func (i Image) Opener() func(chunks.Pack) (chunks.Source, error) {
	if i.URLs == nil {
		return chunks.Folder(i.Dir)
	}
	downloads := newDownloads(i.Dir)
	return func(pack chunks.Pack) (chunks.Source, error) { return downloads.open(i.URLs[pack.Name], pack.Size) }
}

// Open returns the image's files. They stay readable when ImageDir is removed, as it is once the guest runs.
func (i Image) Open() (*chunks.Set, error) {
	index, err := i.ReadIndex()
	if err != nil {
		return nil, err
	}
	set, err := index.Open(i.Key, i.Opener())
	if err == nil {
		err = set.Hold(func(pack chunks.Pack) bool { return strings.HasPrefix(pack.Name, ImageDir+"/") })
	}
	if err != nil {
		set.Close()
		return nil, err
	}
	return set, nil
}

// Plan is what the host daemon tells a pager, as JSON on its standard input. The pager writes no page until that input ends,
// by when the daemon has put it in the cgroup that is to be charged for the pages. Descriptor 3 is a listening socket.
type Plan struct {
	Image
	// Userfaultfd is set if the client is Firecracker. Otherwise it is rouse-runsc.
	Userfaultfd bool
	// Machine is the process to kill if a page cannot be had. The pager first writes the cause to its standard output.
	Machine int
}
