package agent

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/mountpoint"
)

// bootVM does what a virtual machine's init has to, and gVisor does by itself:
// it moves from the initrd to the disk, and sets up the mounts and the network.
func bootVM(diskGB int) error {
	const root = "/sysroot"
	if err := errors.Join(mount("devtmpfs", "/dev", ""), loadModules(), os.Mkdir(root, 0o755)); err != nil {
		return err
	}
	if err := unix.Mount("/dev/vda", root, "ext4", unix.MS_NOATIME, "noinit_itable"); err != nil {
		return fmt.Errorf("mount the disk: %w", err)
	}
	_ = growFilesystem(root, diskGB) // A disk that cannot grow is still usable.
	if err := errors.Join(os.Chdir(root), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."), os.Chdir("/")); err != nil {
		return fmt.Errorf("move to the disk: %w", err)
	}
	err := errors.Join(
		mount("devtmpfs", "/dev", ""), mount("devpts", "/dev/pts", "ptmxmode=666"), mount("tmpfs", "/dev/shm", ""),
		mount("proc", "/proc", ""), mount("sysfs", "/sys", ""), unix.Sethostname([]byte("sandbox")), configureNetwork(),
	)
	// The kernel's command line has the agent's secret, with which any user could run a command as root.
	err = errors.Join(err, os.Chmod("/proc/cmdline", 0o400), os.WriteFile("/proc/sys/kernel/dmesg_restrict", []byte("1"), 0))
	_ = mount("cgroup2", "/sys/fs/cgroup", "") // For container engines. A kernel may lack it.
	for link, target := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		err = errors.Join(err, os.Symlink("/proc/self/fd"+target, "/dev/"+link))
	}
	return err
}

// growFilesystem makes the filesystem fill a disk that has grown. It is done
// here so that the host never parses what a guest's kernel wrote.
func growFilesystem(dir string, gigabytes int) error {
	root, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var fs unix.Statfs_t
	size := uint64(gigabytes) << 30
	// A filesystem over three quarters of the disk's size already fills it: ext4 keeps a few percent for itself, and disk
	// sizes differ by a factor of two.
	if err := unix.Fstatfs(int(root.Fd()), &fs); err != nil || fs.Blocks*uint64(fs.Bsize) > size*3/4 {
		return err
	}
	const resizeFS = 0x40086610 // EXT4_IOC_RESIZE_FS
	return ioctl(int(root.Fd()), resizeFS, binary.NativeEndian.AppendUint64(nil, size/uint64(fs.Bsize)))
}

func mount(kind, dir, options string) error {
	if err := errors.Join(mountpoint.Make(dir), unix.Mount(kind, dir, kind, 0, options)); err != nil {
		return fmt.Errorf("mount %s: %w", dir, err)
	}
	return nil
}

func loadModules() error {
	paths, _ := filepath.Glob(filepath.Join("/", agentapi.ModulesDir, "*")) // Sorted, and the pattern is well formed.
	for _, path := range paths {
		module, err := os.ReadFile(path)
		if err == nil {
			err = unix.InitModule(module, "")
		}
		// ENODEV is the answer of a module that is written for another CPU.
		if err != nil && !errors.Is(err, unix.ENODEV) {
			return fmt.Errorf("load %s: %w", path, err)
		}
		_ = os.Remove(path) // The file only takes memory from now on.
	}
	return nil
}

// configureNetwork uses ioctls, since a netlink library would slow every start of the agent.
func configureNetwork() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	set := func(link string, request uint, address []byte) error {
		req, _ := unix.NewIfreq(link) // The names are short.
		if req.SetUint16(unix.IFF_UP); address != nil {
			_ = req.SetInet4Addr(address) // The addresses have four bytes.
		}
		return unix.IoctlIfreq(socket, request, req)
	}
	// A struct rtentry: a default route has zeros for all but its families, gateway and flags.
	var route [128]byte
	for _, offset := range []int{8, 24, 40} {
		binary.NativeEndian.PutUint16(route[offset:], unix.AF_INET)
	}
	copy(route[28:], net.ParseIP(agentapi.GatewayIP).To4())
	binary.NativeEndian.PutUint16(route[56:], unix.RTF_UP|unix.RTF_GATEWAY)
	return errors.Join(
		set("lo", unix.SIOCSIFFLAGS, nil), set("eth0", unix.SIOCSIFADDR, net.ParseIP(agentapi.GuestIP).To4()),
		set("eth0", unix.SIOCSIFNETMASK, net.CIDRMask(agentapi.LinkBits, 32)), set("eth0", unix.SIOCSIFFLAGS, nil),
		ioctl(socket, unix.SIOCADDRT, route[:]),
	)
}

func ioctl(fd int, request uint, data []byte) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), uintptr(request), uintptr(unsafe.Pointer(&data[0]))); errno != 0 {
		return errno
	}
	return nil
}

// refreshVM undoes what a restore does to a kernel: its clock has stood still,
// and every copy of the snapshot would draw the same random numbers.
func refreshVM(now time.Time, entropy []byte) error {
	clock := unix.NsecToTimespec(now.UnixNano())
	if err := unix.ClockSettime(unix.CLOCK_REALTIME, &clock); err != nil {
		return fmt.Errorf("set the clock: %w", err)
	}
	// A struct rand_pool_info: the bits to credit, the size, and the bytes.
	pool := binary.NativeEndian.AppendUint32(binary.NativeEndian.AppendUint32(nil, uint32(8*len(entropy))), uint32(len(entropy)))
	random, err := os.Open("/dev/urandom")
	if err != nil {
		return err
	}
	defer random.Close()
	return errors.Join(ioctl(int(random.Fd()), unix.RNDADDENTROPY, append(pool, entropy...)), unix.IoctlSetInt(int(random.Fd()), unix.RNDRESEEDCRNG, 0))
}
