package template

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

var platform = v1.Platform{OS: "linux", Architecture: runtime.GOARCH}

// Import drafts a template from a tar archive, gzipped or not: one from `docker save`, an OCI layout, or a root filesystem.
func (s *Store) Import(archive io.Reader) (*Draft, error) {
	work, err := os.MkdirTemp(s.dir, workPrefix)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(work)
	spooled := filepath.Join(work, "archive.tar")
	open := func() (io.ReadCloser, error) { return os.Open(spooled) }
	names, err := spool(archive, spooled)
	var image v1.Image
	switch manifest, _ := tarball.LoadManifest(open); {
	case err != nil:
	case len(manifest) > 0 && len(manifest[0].Layers) > 0:
		image, err = tarball.Image(open, nil)
	case names["oci-layout"] && names["index.json"]:
		image, err = fromLayout(open, work)
	default:
		return s.fromLayers(sandbox.Template{}, open)
	}
	if err != nil {
		return nil, refusal(err, "the archive", "must be a tar file, gzipped or not, of one image or a root filesystem")
	}
	if err := checkSize(image); err != nil {
		return nil, err
	}
	return s.fromImage(image)
}

// ImportLike drafts a template from a plain tar archive of a root filesystem, with another template's configuration.
func (s *Store) ImportLike(like sandbox.Template, rootfs io.Reader) (*Draft, error) {
	config := sandbox.Template{Env: like.Env, Cwd: like.Cwd, Entrypoint: like.Entrypoint, Image: like.Image}
	return s.fromLayers(config, func() (io.ReadCloser, error) { return io.NopCloser(rootfs), nil })
}

// refusal names the limit that a template is over, and otherwise says what is wrong with the subject.
func refusal(cause error, subject, complaint string) error {
	if errors.Is(cause, errOverLimit) {
		return sandbox.Invalid("the template", "%v", cause)
	}
	return sandbox.Invalid(subject, "%s: %.500v", complaint, cause)
}

// checkSize refuses an image that is too large. It only reads the layers, which is far quicker than finding
// out while writing their files.
func checkSize(image v1.Image) error {
	var all tally
	layers, _ := image.Layers() // Unpacking reports all other faults.
	for _, layer := range layers {
		if content, err := layer.Uncompressed(); err == nil {
			err = all.countAll(content, func(string) {})
			if _ = content.Close(); errors.Is(err, errOverLimit) {
				return refusal(err, "", "")
			}
		}
	}
	return nil
}

// spool copies an archive to a file, checking that it is a whole tar file, and returns the names at its top.
func spool(archive io.Reader, path string) (map[string]bool, error) {
	buffered := bufio.NewReader(archive)
	archive = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		var err error
		if archive, err = gzip.NewReader(buffered); err != nil {
			return nil, err
		}
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	limited := &io.LimitedReader{R: archive, N: MaxBytes}
	copied := io.TeeReader(limited, file)
	names := map[string]bool{}
	err = new(tally).countAll(copied, func(name string) {
		if top, _, _ := strings.Cut(strings.TrimLeft(name, "./"), "/"); len(names) < 1000 {
			names[top] = true
		}
	})
	if err == nil {
		_, err = io.Copy(io.Discard, copied) // gzip checks its sum at the end.
	}
	if limited.N == 0 {
		err = fmt.Errorf("%w of %d GiB", errOverLimit, MaxBytes>>30)
	} else if err == nil && len(names) == 0 {
		err = errors.New("it is empty")
	}
	return names, err
}

func fromLayout(open tarball.Opener, work string) (v1.Image, error) {
	dir, err := os.MkdirTemp(work, "layout")
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if err := applyFrom(&unpacker{root: root, plain: true}, open, io.Discard); err != nil {
		return nil, err
	}
	index, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return nil, err
	}
	// An index for several platforms is often wrapped in another.
	for range 3 {
		images, err := partial.FindImages(index, func(d v1.Descriptor) bool { return d.Platform == nil || d.Platform.Satisfies(platform) })
		if err != nil || len(images) == 1 {
			return append(images, nil)[0], err
		}
		inner, err := partial.FindIndexes(index, func(v1.Descriptor) bool { return true })
		if err != nil || len(images) > 0 || len(inner) != 1 {
			break
		}
		index = inner[0]
	}
	return nil, fmt.Errorf("the layout does not have exactly one image for %s", platform)
}

func (s *Store) fromImage(image v1.Image) (*Draft, error) {
	file, err := image.ConfigFile()
	var layers []v1.Layer
	if err == nil {
		layers, err = image.Layers()
	}
	if err != nil {
		return nil, sandbox.Invalid("the image", "cannot be read: %.500v", err)
	}
	if file.Architecture != "" && file.Architecture != platform.Architecture {
		return nil, sandbox.Invalid("the image", "is for %.40s, and the host is %s", file.Architecture, platform.Architecture)
	}
	t, err := readConfig(file.Config)
	if err != nil {
		return nil, sandbox.Invalid("the image's", "%v", err)
	}
	var openers []tarball.Opener
	for _, layer := range layers {
		openers = append(openers, layer.Uncompressed)
	}
	return s.fromLayers(t, openers...)
}

// fromLayers drafts a template from tar layers, and computes its ID from the bytes that it unpacks. A digest that an
// archive claims for itself would let one tenant put files under another's ID.
func (s *Store) fromLayers(t sandbox.Template, layers ...tarball.Opener) (*Draft, error) {
	return s.draft(func(d *Draft, root *os.Root) error {
		id := sha256.New()
		u := &unpacker{root: root}
		err := json.NewEncoder(id).Encode(t)
		for i := 0; i < len(layers) && err == nil; i++ {
			sum := sha256.New()
			err = applyFrom(u, layers[i], sum)
			id.Write(sum.Sum(nil))
		}
		if err == nil {
			err = u.fitForGuests(t.Cwd)
		}
		if err != nil {
			return refusal(err, "the template", "could not be unpacked")
		}
		if u.copied > 0 {
			id.Write([]byte("unlinked")) // The first release kept these files linked, so the same layers need another ID.
		}
		if u.keptAttributes {
			id.Write([]byte("xattrs")) // The first release dropped them.
		}
		t.Dropped = append(t.Dropped, u.dropped.describe()...)
		d.Template = t
		d.ID = fmt.Sprintf("%x", id.Sum(nil))
		return nil
	})
}

func applyFrom(u *unpacker, open tarball.Opener, seen io.Writer) error {
	layer, err := open()
	if err != nil {
		return err
	}
	defer layer.Close()
	return u.apply(io.TeeReader(layer, seen))
}

// fitForGuests adds what a container engine would: name resolution, /tmp and the working folder.
func (u *unpacker) fitForGuests(cwd string) error {
	var err error
	for _, file := range []string{"etc/resolv.conf", "etc/hosts"} {
		header := &tar.Header{Name: file, Typeflag: tar.TypeReg, Mode: 0o644}
		err = errors.Join(err, u.entry(header, strings.NewReader(baseFiles[file]), map[string]bool{}))
	}
	for dir, mode := range map[string]int64{"tmp": 0o1777, cwd: 0o755} {
		if name, _ := u.locate(dir); name != "" {
			if _, missing := u.root.Lstat(name); missing != nil {
				err = errors.Join(err, u.entry(&tar.Header{Name: dir, Typeflag: tar.TypeDir, Mode: mode}, nil, map[string]bool{}))
			}
		}
	}
	return err
}
