// Package kernel prepares a Firecracker guest kernel from a Debian or Ubuntu package.
package kernel

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// defaultPackages are the kernels for virtual machines of Debian and of Ubuntu.
var defaultPackages = []string{"linux-image-cloud-amd64", "linux-image-virtual"}

// drivers are what a guest needs to reach its disk and its network.
var drivers = []string{"virtio_mmio", "virtio_blk", "virtio_net", "ext4"}

// forSleep let a guest give its free memory back, and reseed its random numbers as soon as it is restored. A kernel may lack them.
var forSleep = []string{"virtio_balloon", "vmgenid"}

// forContainers are what Docker needs in a guest: its storage driver, its bridge, and the iptables rules for published ports.
// Some have other names in other kernels, so one that a package lacks is left out.
var forContainers = []string{
	"overlay", "veth", "bridge", "br_netfilter", "crc32c", "nf_tables", "nft_compat", "nft_chain_nat", "nf_conntrack_netlink",
	"xt_addrtype", "xt_conntrack", "xt_MASQUERADE", "xt_nat", "xt_tcpudp",
}

// Prepare writes the kernel of the packages to out, and its modules to
// out.modules. Each package is a name for apt, or the path of a .deb. With none, it takes this system's default.
func Prepare(packages []string, out string) error {
	if len(packages) == 0 {
		at := slices.IndexFunc(defaultPackages, func(name string) bool {
			depends, _ := run("", nil, "apt-cache", "depends", "--", name) // unpack reports a failure.
			return versionedDependency.Match(depends)
		})
		packages = []string{defaultPackages[max(at, 0)]}
	}
	work, err := os.MkdirTemp("", "rouse-kernel-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	unpacked := map[string]bool{}
	for _, name := range packages {
		if err := unpack(name, work, unpacked); err != nil {
			return err
		}
	}
	images, _ := filepath.Glob(filepath.Join(work, "boot", "vmlinuz-*")) // The pattern is well formed.
	if len(images) != 1 {
		return fmt.Errorf("%s must hold one kernel, and holds %d", strings.Join(packages, " and "), len(images))
	}
	image, err := os.ReadFile(images[0])
	if err != nil {
		return err
	}
	payload, err := payloadOf(image)
	if err != nil {
		return err
	}
	modules, err := findModules(work, strings.TrimPrefix(filepath.Base(images[0]), "vmlinuz-"))
	if err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(out+".modules"), os.MkdirAll(out+".modules", 0o755)); err != nil {
		return err
	}
	for i, path := range modules {
		name, _, _ := strings.Cut(filepath.Base(path), ".")
		module, err := os.ReadFile(path)
		if err == nil {
			err = writeELF(filepath.Join(out+".modules", fmt.Sprintf("%02d-%s.ko", i, name)), module)
		}
		if err != nil {
			return err
		}
	}
	return writeELF(out, payload)
}

func run(dir string, input []byte, name string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	// A user's PATH may lack depmod's folder, and apt translates the words that are read here.
	cmd := exec.Command("env", append([]string{"LC_ALL=C", "PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin", name}, args...)...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, bytes.NewReader(input), &stderr
	out, err := cmd.Output()
	if cmd.ProcessState.ExitCode() == 127 {
		return nil, fmt.Errorf("install the package that has %s", name)
	} else if err != nil {
		return nil, fmt.Errorf("%s %s: %w: %s", name, strings.Join(args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}

var versionedDependency = regexp.MustCompile(`(?m)^\s*(?:Pre)?Depends: (linux-(?:image|modules|binary)-\d\S+)`)

// unpack extracts a package into dir, with the versioned kernel packages that it stands for. Ubuntu's kernel
// and its modules depend on each other, so unpacked has the names that are done.
func unpack(name, dir string, unpacked map[string]bool) error {
	if unpacked[name] {
		return nil
	}
	unpacked[name] = true
	if strings.HasSuffix(name, ".deb") {
		_, err := run("", nil, "dpkg-deb", "--extract", "--", name, dir)
		return err
	}
	depends, err := run("", nil, "apt-cache", "depends", "--", name)
	if err != nil {
		return fmt.Errorf("run `apt-get update`, or name a .deb file: %w", err)
	}
	downloads, err := os.MkdirTemp(dir, "deb")
	if err == nil {
		_, err = run(downloads, nil, "apt-get", "download", "--", name)
	}
	next, _ := filepath.Glob(filepath.Join(downloads, "*.deb"))
	for _, match := range versionedDependency.FindAllSubmatch(depends, -1) {
		next = append(next, string(match[1]))
	}
	for _, name := range next {
		if err == nil {
			err = unpack(name, dir, unpacked)
		}
	}
	return err
}

// findModules lists the files of the modules that are not built in, each after those that it needs.
func findModules(root, release string) ([]string, error) {
	_ = os.Symlink("usr/lib", filepath.Join(root, "lib")) // For packages that use /usr/lib; the others already have /lib.
	if _, err := run("", nil, "depmod", "--basedir", root, release); err != nil {
		return nil, err
	}
	query := []string{"--dirname", root, "--set-version", release, "--all", "--show-depends"}
	out, err := run("", nil, "modprobe", append(query, drivers...)...)
	for _, name := range slices.Concat(forSleep, forContainers) {
		found, _ := run("", nil, "modprobe", append(query, name)...)
		out = append(out, found...)
	}
	var paths []string
	for line := range strings.Lines(string(out)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "insmod" && !slices.Contains(paths, fields[1]) {
			paths = append(paths, fields[1])
		}
	}
	return paths, err
}

// payloadOf returns the compressed kernel in an x86 bzImage, by the fields of the boot protocol's header.
func payloadOf(image []byte) ([]byte, error) {
	if len(image) < 0x250 || string(image[0x202:0x206]) != "HdrS" {
		return nil, errors.New("the package's kernel is not an x86 bzImage")
	}
	start := (int64(image[0x1f1])+1)*512 + int64(binary.LittleEndian.Uint32(image[0x248:]))
	size := int64(binary.LittleEndian.Uint32(image[0x24c:]))
	if size < 4 || start+size > int64(len(image)) {
		return nil, errors.New("the package's kernel is cut short")
	}
	payload := image[start : start+size]
	if bytes.HasPrefix(payload, []byte("\x1f\x8b")) {
		return payload, nil
	}
	return payload[:size-4], nil // The build appends the unpacked size to every format but gzip.
}

var unpackers = map[string]string{"\x02\x21\x4c\x18": "lz4", "\xfd7zXZ": "xz", "\x28\xb5\x2f\xfd": "zstd", "\x1f\x8b": "gzip"}

func writeELF(path string, data []byte) (err error) {
	for magic, program := range unpackers {
		if bytes.HasPrefix(data, []byte(magic)) {
			if data, err = run("", data, program, "-d", "-c"); err != nil {
				return err
			}
		}
	}
	if !bytes.HasPrefix(data, []byte("\x7fELF")) {
		return fmt.Errorf("%s is compressed in a format other than lz4, xz, zstd or gzip", filepath.Base(path))
	}
	// The VMM reads it as an unprivileged user.
	return errors.Join(os.WriteFile(path, data, 0o644), os.Chmod(path, 0o644))
}
