package memimage

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// The seed is fixed, and -rapid.seed overrides it.
func init() { _ = flag.Set("rapid.seed", "1") }

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// member is a sandbox's folder. image is what its manifest on disk lists, and is nil while it runs.
type member struct {
	dir    string
	image  manifest.Image
	memory []byte
}

type family struct {
	root    string
	pool    Pool
	id      uuid.UUID
	members []*member
	made    int
}

var errCrash = errors.New("the power is cut")

func (f *family) add(t rapid.TB, memory []byte) *member {
	f.made++
	m := &member{dir: filepath.Join(f.root, strconv.Itoa(f.made)), memory: slices.Clone(memory)}
	must(t, os.Mkdir(m.dir, 0o700))
	f.members = append(f.members, m)
	return m
}

func (m *member) hibernate(t rapid.TB) {
	dir := manifest.ImageDir(m.dir)
	must(t, errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, "pages"), m.memory, 0o600)))
	var err error
	m.image, err = Seal(m.dir, m.dir)
	must(t, err)
}

// compact takes the steps that the daemon takes, but no more than the given number.
func (f *family) compact(t rapid.TB, m *member, steps int) {
	step := func() error {
		if steps--; steps < 0 {
			return errCrash
		}
		return nil
	}
	if m.image == nil || m.image.IsChunked() {
		return
	}
	inputs, done, err := In(m.dir, m.image).Inputs()
	must(t, err)
	defer done()
	compacted, err := f.pool.Compact(In(m.dir, m.image), inputs, f.id, step)
	if errors.Is(err, errCrash) || step() != nil {
		return
	}
	must(t, err)
	installed, err := compacted.Install()
	if must(t, err); step() != nil {
		return
	}
	if m.image = installed; step() == nil {
		must(t, Tidy(m.dir, m.image))
	}
}

func (m *member) check(t rapid.TB) {
	if m.image == nil {
		return
	}
	inputs, done, err := In(m.dir, m.image).Inputs()
	must(t, err)
	defer done()
	got, err := io.ReadAll(io.NewSectionReader(inputs[0].Data, 0, inputs[0].Size))
	if must(t, err); !bytes.Equal(got, m.memory) {
		t.Fatalf("%s has other memory than it saved", m.dir)
	}
}

func (f *family) act(t *rapid.T, random *rand.ChaCha8) {
	m := rapid.SampledFrom(f.members).Draw(t, "member")
	switch rapid.SampledFrom([]string{"run and sleep", "run", "stop", "fork", "delete", "compact", "compact", "crash", "crash", "collect", "lose the pool"}).Draw(t, "action") {
	case "run and sleep":
		from := rapid.IntRange(0, len(m.memory)).Draw(t, "from")
		_, _ = random.Read(m.memory[from:min(len(m.memory), from+rapid.SampledFrom([]int{10, 200 << 10}).Draw(t, "changed"))])
		m.hibernate(t)
	case "run":
		m.image = nil
		must(t, os.RemoveAll(manifest.ImageDir(m.dir)))
	case "stop":
		m.image = nil
		must(t, Tidy(m.dir, nil))
	case "fork":
		if m.image != nil {
			fork := f.add(t, m.memory)
			fork.image = m.image
			must(t, Link(m.dir, fork.dir, m.image))
		}
	case "delete":
		if len(f.members) > 1 {
			f.members = slices.DeleteFunc(f.members, func(other *member) bool { return other == m })
			must(t, os.RemoveAll(m.dir))
		}
	case "compact":
		f.compact(t, m, 100)
	case "crash":
		f.compact(t, m, rapid.IntRange(0, 5).Draw(t, "steps"))
	case "collect":
		must(t, f.pool.Collect(f.id))
	case "lose the pool":
		must(t, os.RemoveAll(f.pool.Dir))
	}
}

func TestCollectionKeepsEveryPackInUseAndNoOther(t *testing.T) {
	// Each step syncs, which costs nothing in memory.
	base, err := os.MkdirTemp("/dev/shm", "memimage")
	must(t, err)
	defer os.RemoveAll(base)
	rapid.Check(t, func(t *rapid.T) {
		root, err := os.MkdirTemp(base, "")
		must(t, err)
		defer os.RemoveAll(root)
		f, random := &family{root: root, pool: Pool{filepath.Join(root, "pool")}, id: uuid.New()}, rand.NewChaCha8([32]byte{})
		memory := make([]byte, 256<<10)
		_, _ = random.Read(memory)
		f.add(t, memory).hibernate(t)
		for range rapid.IntRange(5, 25).Draw(t, "actions") {
			f.act(t, random)
			for _, m := range f.members {
				m.check(t)
			}
		}

		// This is what a daemon does after it has started.
		used := map[string]bool{}
		for _, m := range f.members {
			if f.compact(t, m, 100); !IsTidy(m.dir, m.image) {
				must(t, Tidy(m.dir, m.image))
			}
			if m.image != nil {
				index, err := In(m.dir, m.image).ReadIndex()
				must(t, err)
				for _, pack := range index.Packs {
					used[path.Base(pack.Name)] = true
				}
			}
		}
		must(t, f.pool.Collect(f.id))
		left := map[string]bool{}
		must(t, filepath.WalkDir(root, func(_ string, entry os.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && entry.Name() != manifest.PacksIndex {
				left[entry.Name()] = true
			}
			return err
		}))
		if !maps.Equal(left, used) {
			t.Fatalf("the files are %v, and those in use are %v", left, used)
		}
		for _, m := range f.members {
			m.check(t)
		}
	})
}
