package replication

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/memimage"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
	"github.com/rouse-proxy/rouse/internal/chunks"
)

// UseChunks says whether every host can read a chunked replica. Until then replicas are made as the first release made them,
// where that is possible, so that a sandbox can move both ways during an upgrade.
func (s *Shared) UseChunks(use bool) { s.chunked.Store(use) }

// UploadsWholeFiles reports whether replicas are being made in the first release's format.
func (s *Shared) UploadsWholeFiles() bool {
	return s.storage != nil && s.storage.Secret == nil && !s.chunked.Load()
}

// openContent opens what a replica holds of the folder of a sandbox or a snapshot. The caller must call done, unless there is an error.
func (s *Shared) openContent(dir string, image manifest.Image, yield func() error) (content replica.Content, done func(), err error) {
	names, err := manifest.Content(dir)
	if err != nil {
		return content, nil, err
	} else if !slices.Contains(names, filepath.Base(disk.Path(dir))) {
		return content, nil, errors.New("the disk is missing")
	}
	if s.UploadsWholeFiles() && !image.IsChunked() {
		for name := range image.Files() {
			names = append(names, memimage.InIndex(name))
		}
		return replica.Content{Dir: dir, Names: names}, func() {}, nil
	}
	content.Yield = yield
	var closers []func()
	done = func() {
		for _, closer := range closers {
			closer()
		}
	}
	if image != nil {
		var closeImage func()
		if content.Inputs, closeImage, err = memimage.In(dir, image).Inputs(); err != nil {
			return content, nil, err
		}
		closers = append(closers, closeImage)
	}
	for _, name := range names {
		file, err := os.Open(filepath.Join(dir, name))
		var size int64
		if err == nil {
			closers = append(closers, func() { _ = file.Close() })
			size, err = file.Seek(0, io.SeekEnd)
		}
		if err != nil {
			done()
			return content, nil, err
		}
		content.Inputs = append(content.Inputs, chunks.Input{Name: name, Size: size, Data: file})
	}
	return content, done, nil
}
