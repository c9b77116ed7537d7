package chunks

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// The seed is fixed, and -rapid.seed overrides it.
func init() { _ = flag.Set("rapid.seed", "1") }

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func noise(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// store writes one file's packs into dir, and returns its index and the bytes that it wrote.
func store(t rapid.TB, dir string, w Writer, content []byte) (*Index, int) {
	written := make(chan int, 100)
	w.Yield = func() error { return nil }
	w.Put = func(data []byte, contents *Index) error {
		written <- len(data)
		return os.WriteFile(filepath.Join(dir, contents.Packs[0].Name), data, 0o600)
	}
	index, err := w.Write([]Input{{"file", int64(len(content)), bytes.NewReader(content)}})
	must(t, err)
	index, err = Decode(index.Encode())
	must(t, err)
	close(written)
	total := 0
	for n := range written {
		total += n
	}
	return index, total
}

func readAll(dir string, index *Index, key Key) ([]byte, error) {
	set, _ := index.Open(key, Folder(dir))
	defer set.Close()
	file, err := set.File("file")
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(file, 0, file.Size()))
}

func TestFilesComeBackAsTheyWere(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		var content []byte
		for range rapid.IntRange(0, 6).Draw(t, "parts") {
			n := rapid.SampledFrom([]int{1, PageSize, 5 * PageSize, MaxChunk, MaxChunk + 7}).Draw(t, "length")
			content = append(content, rapid.SampledFrom([][]byte{make([]byte, n), noise(1, n), bytes.Repeat([]byte("text"), n)[:n]}).Draw(t, "kind")...)
		}
		w := Writer{Codec: rapid.SampledFrom([]Codec{Zstd, S2}).Draw(t, "codec"), Key: rapid.SampledFrom([]Key{nil, noise(2, 32)}).Draw(t, "key")}
		index, _ := store(t, dir, w, content)
		must(t, Scan{Index: index, Key: w.Key, Open: Folder(dir), Strict: true}.Extract(dir))
		extracted, err := os.ReadFile(filepath.Join(dir, "file"))
		if must(t, err); !bytes.Equal(extracted, content) {
			t.Fatal("the extracted file differs")
		}
		set, _ := index.Open(w.Key, Folder(dir))
		defer set.Close()
		file, _ := set.File("file")
		offset, part := rapid.IntRange(0, len(content)).Draw(t, "offset"), make([]byte, rapid.IntRange(0, 2*MaxChunk).Draw(t, "size"))
		n, err := file.ReadAt(part, int64(offset))
		if want := content[offset:min(offset+len(part), len(content))]; !bytes.Equal(part[:n], want) || (err != nil) != (len(want) < len(part)) {
			t.Fatalf("a read gave %d bytes and %v, and should give %d", n, err, len(want))
		}
	})
}

func TestAnInsertedPageCostsLittleAndDeadChunksDoNotPileUp(t *testing.T) {
	dir, content := t.TempDir(), noise(1, 3*window+5)
	first, whole := store(t, dir, Writer{}, content)
	content = slices.Insert(content, 10*PageSize, noise(2, PageSize)...)
	second, added := store(t, dir, Writer{Known: first}, content)
	if got, err := readAll(dir, second, nil); err != nil || !bytes.Equal(got, content) || added > whole/20 {
		t.Errorf("the second version added %d bytes to %d, and reads with %v", added, whole, err)
	}
	if third, _ := store(t, dir, Writer{Known: second}, content[:window]); slices.Contains(third.Packs, first.Packs[0]) {
		t.Error("a third of a pack keeps all of it")
	}
	if _, added := store(t, dir, Writer{Known: second, Check: func(*Index) error { return ErrDamaged }}, content); added < whole {
		t.Errorf("only %d bytes replace packs that failed their check", added)
	}
}

func TestDamageToAnyChunkIsNoticed(t *testing.T) {
	content := slices.Concat(noise(1, MaxChunk), bytes.Repeat([]byte("text"), MaxChunk), noise(2, MaxChunk))
	for _, w := range []Writer{{}, {Codec: S2}, {Key: noise(3, 32)}} {
		dir := t.TempDir()
		index, _ := store(t, dir, w, content)
		path := filepath.Join(dir, index.Packs[0].Name)
		pack, err := os.ReadFile(path)
		must(t, err)
		damages := [][]byte{pack[:len(pack)-1], nil}
		for _, chunk := range index.Files[0].Chunks {
			damaged := slices.Clone(pack)
			damaged[chunk.Offset+int64(chunk.Stored)/2] ^= 0xff
			damages = append(damages, damaged)
		}
		for i, damaged := range damages {
			if must(t, os.WriteFile(path, damaged, 0o600)); damaged == nil {
				must(t, os.Remove(path))
			}
			_, readErr := readAll(dir, index, w.Key)
			if scanErr := (Scan{Index: index, Key: w.Key, Open: Folder(dir)}).Verify(); !errors.Is(readErr, ErrDamaged) || !errors.Is(scanErr, ErrDamaged) {
				t.Errorf("damage %d gave %v and %v", i, readErr, scanErr)
			}
		}
	}
}

func FuzzIndex(f *testing.F) {
	index := new(Index)
	_, _, _ = index.AddInPlace("file", bytes.NewReader(noise(1, 100)))
	f.Add(index.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) >= 4 {
			data = order.AppendUint32(slices.Clone(data[:len(data)-4]), Checksum(data[:len(data)-4]))
		}
		index, err := Decode(data)
		if err != nil {
			return
		}
		if again, err := Decode(index.Only(func(string) bool { return true }).Encode()); err != nil || len(again.Files) != len(index.Files) {
			t.Errorf("it does not survive being written again: %v", err)
		}
	})
}
