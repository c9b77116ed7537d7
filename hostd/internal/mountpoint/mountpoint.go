// Package mountpoint prepares the folders of a guest's root that the runtime mounts over.
package mountpoint

import "os"

// Make makes sure that path leads to a folder. An image may have a file or a dangling link there, which the mount would hide anyway.
func Make(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil
	}
	_ = os.Remove(path) // Mostly nothing is there.
	return os.MkdirAll(path, 0o755)
}
