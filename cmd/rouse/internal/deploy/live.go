package deploy

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/transfer"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// liveFolder is the app's folder in the sandbox, read as far as it is needed.
type liveFolder struct {
	s *rouse.Sandbox
	// known has the entries that need no call, and knowsAll means that there are no others.
	known    stamps
	knowsAll bool
	// listings holds the folders that have been read.
	listings map[string]map[string]rouse.FileEntry
}

func newLiveFolder(s *rouse.Sandbox) *liveFolder {
	return &liveFolder{s: s, known: stamps{".": {Mode: fs.ModeDir}}, listings: map[string]map[string]rouse.FileEntry{}}
}

// readAhead reads the folder as one archive, if many entries are to be sent or removed. It gives up where that would cost more
// than a call for each, since the app's own data may be large. After any failure, look makes those calls.
func (f *liveFolder) readAhead(ctx context.Context, send []transfer.Entry, removals int) {
	const manyEntries, bytesPerCall = 100, 16 << 10
	budget := int64(len(send)+removals) * bytesPerCall
	if budget < manyEntries*bytesPerCall {
		return
	}
	for _, entry := range send {
		budget += entry.Size
	}
	packed, err := f.s.Pack(ctx, appFolder)
	if err != nil {
		return
	}
	defer packed.Close()
	for archive := tar.NewReader(bufio.NewReaderSize(packed, 256<<10)); budget > 0; {
		header, err := archive.Next()
		if f.knowsAll = errors.Is(err, io.EOF); err != nil || header.Size > budget {
			return
		}
		there := stamp{header.FileInfo().Mode().Type(), header.Linkname}
		switch header.Typeflag {
		case tar.TypeLink:
			there = f.known[header.Linkname]
		case tar.TypeReg:
			if there.Content, err = digest(io.NopCloser(archive), nil); err != nil {
				return
			}
		}
		f.known[path.Clean(header.Name)], budget = there, budget-header.Size-2<<10
	}
}

// look returns what the sandbox has at name. It does not follow links, so a path under a link is not found.
func (f *liveFolder) look(ctx context.Context, name string) (there stamp, found bool, err error) {
	if known, ok := f.known[name]; ok || f.knowsAll {
		return known, ok, nil
	}
	folder := path.Dir(name)
	if f.listings[folder] == nil {
		parent, _, err := f.look(ctx, folder)
		if err != nil || !parent.Mode.IsDir() {
			return there, false, err
		}
		f.listings[folder] = map[string]rouse.FileEntry{}
		for entry, err := range f.s.ReadDir(ctx, path.Join(appFolder, folder)) {
			if err != nil && !errors.Is(err, rouse.ErrNotFound) {
				return there, false, err
			}
			f.listings[folder][entry.Name] = entry
		}
	}
	switch entry, found := f.listings[folder][path.Base(name)]; {
	case !found:
		return there, false, nil
	case entry.Link != "":
		return stamp{fs.ModeSymlink, entry.Link}, true, nil
	case entry.IsDir:
		return stamp{Mode: fs.ModeDir}, true, nil
	}
	if there.Content, err = digest(f.s.Open(ctx, path.Join(appFolder, name))); errors.Is(err, rouse.ErrInvalid) {
		return stamp{Mode: fs.ModeIrregular}, true, nil
	}
	return there, true, err
}
