// Package durable changes files so that the change survives a power cut, whole or not at all.
package durable

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// PartialPrefix starts the name of a file that Write has yet to put in place.
const PartialPrefix = ".rouse-partial-"

// Write replaces path with what content yields, and returns the number of
// bytes. On failure the file is as it was. prepare, if given, sees the new file
// before it takes the name.
func Write(path string, content io.Reader, mode fs.FileMode, prepare func(*os.File) error) (int64, error) {
	dir := filepath.Dir(path)
	file, err := os.CreateTemp(dir, PartialPrefix+"*")
	if err != nil {
		return 0, err
	}
	size, err := io.Copy(file, content)
	if err == nil && prepare != nil {
		err = prepare(file)
	}
	if err == nil {
		err = errors.Join(file.Chmod(mode), file.Sync())
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return 0, err
	}
	return size, Sync(dir)
}

// Sync flushes a file, or the entries of a folder.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// SyncTree flushes a folder and all the files and folders in it.
func SyncTree(dir string) error {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return Sync(path)
	})
}

// MkdirAll makes a folder and any missing parents.
func MkdirAll(path string, mode fs.FileMode) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil
	}
	parent := filepath.Dir(path)
	if parent != path {
		if err := MkdirAll(parent, mode); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(path, mode); err != nil {
		return err
	}
	return Sync(parent)
}

// Rename moves a file or folder whose content is already synced.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return Sync(filepath.Dir(to))
}
