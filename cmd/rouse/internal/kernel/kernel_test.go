package kernel

import (
	"cmp"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func bzImage(payload string) []byte {
	image := make([]byte, 1024+16)
	image[0x1f1] = 1
	copy(image[0x202:], "HdrS")
	binary.LittleEndian.PutUint32(image[0x248:], 16)
	binary.LittleEndian.PutUint32(image[0x24c:], uint32(len(payload)))
	return append(image, payload+"tail"...)
}

func TestPayloadLosesItsAppendedSize(t *testing.T) {
	for stored, want := range map[string]string{"packedSIZE": "packed", "\x1f\x8bgzip": "\x1f\x8bgzip"} {
		if got, err := payloadOf(bzImage(stored)); err != nil || string(got) != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func FuzzPayload(f *testing.F) {
	f.Add(bzImage("packedSIZE"))
	f.Fuzz(func(t *testing.T, image []byte) {
		if payload, _ := payloadOf(image); len(payload) > len(image) {
			t.Errorf("%d bytes from %d", len(payload), len(image))
		}
	})
}

// The stand-in for apt has the names and the dependencies of Ubuntu's packages, and speaks German unless told not to.
const ubuntu = `#!/bin/sh
for name; do :; done
word=Hängt; [ "$LC_ALL" != C ] || word=Depends
case ${0##*/}:$name in
apt-cache:linux-image-virtual) echo "  $word: linux-image-6.8.0-1-generic" ;;
apt-cache:linux-image-6*) printf '  %s: kmod\n  %s: linux-modules-6.8.0-1-generic\n' $word $word ;;
apt-cache:linux-modules-6*) printf ' |%s: linux-image-unsigned-6.8.0-1-generic\n  %s: linux-image-6.8.0-1-generic\n' $word $word ;;
apt-cache:*) echo 'E: No packages found' >&2; exit 100 ;;
apt-get:*) touch "$name.deb" ;;
dpkg-deb:*) case $3 in
	*image-6*) mkdir "$4/boot" && cp "${0%/*}/vmlinuz" "$4/boot/vmlinuz-6.8.0-1-generic" ;;
	*modules-6*) printf '\177ELF balloon' | gzip >"$4/virtio_balloon.ko.gz" ;;
	esac ;;
modprobe:virtio_balloon) echo "insmod $2/virtio_balloon.ko.gz" ;;
modprobe:*) echo "builtin $name" ;;
esac
`

func TestDefaultOnUbuntu(t *testing.T) {
	dir := t.TempDir()
	err := errors.Join(os.WriteFile(dir+"/vmlinuz", bzImage("\x7fELF kernelSIZE"), 0o600), os.WriteFile(dir+"/ubuntu", []byte(ubuntu), 0o700))
	for _, program := range []string{"apt-cache", "apt-get", "dpkg-deb", "depmod", "modprobe"} {
		err = errors.Join(err, os.Symlink("ubuntu", filepath.Join(dir, program)))
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	t.Setenv("LC_ALL", "de_DE.UTF-8")
	if err = cmp.Or(err, Prepare(nil, dir+"/vmlinux")); err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{"vmlinux": "\x7fELF kernel", "vmlinux.modules/00-virtio_balloon.ko": "\x7fELF balloon"} {
		if got, err := os.ReadFile(filepath.Join(dir, file)); string(got) != want {
			t.Errorf("%s: got %q, %v", file, got, err)
		}
	}
}
