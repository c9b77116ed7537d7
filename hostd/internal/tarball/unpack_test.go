package tarball

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// archiveOf returns an archive in which each file is full of the letter x.
func archiveOf(t *testing.T, headers ...tar.Header) []byte {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for _, header := range headers {
		must(t, archive.WriteHeader(&header))
		_, err := archive.Write(bytes.Repeat([]byte("x"), int(header.Size)))
		must(t, err)
	}
	must(t, archive.Close())
	return data.Bytes()
}

func file(name string, size int64) tar.Header { return tar.Header{Name: name, Size: size, Mode: 0o644} }

func TestCutArchiveIsRefusedAndLeavesNoHalfFile(t *testing.T) {
	whole := archiveOf(t, file("old", 600), file(strings.Repeat("long", 30), 600))
	for size := 0; size < len(whole); size += 128 {
		dir := t.TempDir()
		must(t, os.WriteFile(dir+"/old", []byte("kept"), 0o644))
		if err := (&Unpacker{Dir: dir}).Unpack(bytes.NewReader(whole[:size])); !errors.Is(err, ErrMalformed) {
			t.Errorf("%d of %d bytes gave %v", size, len(whole), err)
		}
		for name, entry := range list(t, dir, false) {
			if !strings.HasSuffix(entry, " kept") && !strings.HasSuffix(entry, " "+strings.Repeat("x", 600)) {
				t.Errorf("%d bytes left %s as %q", size, name, entry)
			}
		}
	}
}

func TestEntryThatCannotBeInTheFolderIsRefused(t *testing.T) {
	for _, header := range []tar.Header{
		file("../a", 1), file("/../a", 1), file("b/../../a", 1), file("../inner-too/a", 1), file(".", 1),
		{Name: "..", Typeflag: tar.TypeDir},
		{Name: ".", Typeflag: tar.TypeSymlink, Linkname: "."},
		{Name: "a", Typeflag: tar.TypeLink, Linkname: "../outer"},
		{Name: "a", Typeflag: tar.TypeChar},
	} {
		dir := t.TempDir()
		must(t, os.WriteFile(dir+"/outer", nil, 0o644))
		err := (&Unpacker{Dir: dir + "/inner"}).Unpack(bytes.NewReader(archiveOf(t, header)))
		left := list(t, dir, false)
		if isFolder := strings.HasPrefix(left["inner"], "d"); !errors.Is(err, ErrMalformed) || len(left) > 2 || len(left) == 2 && !isFolder {
			t.Errorf("%q gave %v, and left %q", header.Name, err, left)
		}
	}
}

func TestUnpackingReplacesFilesAndMergesFolders(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Chmod(dir, 0o755), os.Mkdir(dir+"/d", 0o750), os.WriteFile(dir+"/d/kept", nil, 0o600), os.WriteFile(dir+"/target", nil, 0o600),
		os.Symlink("target", dir+"/link"), os.WriteFile(dir+"/was-file", nil, 0o600))
	unpacker := Unpacker{Dir: dir, Before: func(path string) (bool, error) { return filepath.Base(path) != "unwanted", nil }}
	must(t, unpacker.Unpack(bytes.NewReader(archiveOf(t,
		tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "as git archive writes"}},
		tar.Header{Name: "./", Mode: 0o700}, tar.Header{Name: "d/", Mode: 0o777}, tar.Header{Name: "read-only/", Mode: 0o500},
		file("/d/new/a", 1), file("link", 2), file("unwanted", 9), tar.Header{Name: "set-id", Mode: 0o4777},
		tar.Header{Name: "was-file", Typeflag: tar.TypeSymlink, Linkname: "d"},
	))))
	wantEntries(t, list(t, dir, false), map[string]string{
		"d": "drwxr-x---", "d/kept": "-rw-------", "d/new": "drwxr-xr-x", "d/new/a": "-rw-r--r-- x", "read-only": "drwx------",
		"link": "Lrwxrwxrwx target", "target": "-rw-r--r-- xx", "set-id": "-rwxrwxrwx", "was-file": "Lrwxrwxrwx d",
	})
	if unpacker.Files != 4 || unpacker.Bytes != 3 {
		t.Errorf("counted %d files and %d bytes", unpacker.Files, unpacker.Bytes)
	}
}

// An archive of a folder from mktemp must not close the app's folder to its service.
func TestArchiveDoesNotSetTheModeOfTheFolderItself(t *testing.T) {
	dir := t.TempDir()
	must(t, (&Unpacker{Dir: dir + "/app"}).Unpack(bytes.NewReader(archiveOf(t, tar.Header{Name: "./", Mode: 0o700}))))
	wantEntries(t, list(t, dir, false), map[string]string{"app": "drwxr-xr-x"})
}

func TestFileDoesNotReplaceAFolder(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(dir+"/a", 0o755))
	if err := (&Unpacker{Dir: dir}).Unpack(bytes.NewReader(archiveOf(t, file("a", 1)))); !errors.Is(err, ErrNotRegular) {
		t.Errorf("got %v", err)
	}
}
