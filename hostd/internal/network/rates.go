package network

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// LimitVeth limits both directions of the link that Veth made in a machine's run folder. 0 is no limit.
func LimitVeth(dir string, bytesPerSecond int64) error {
	return errors.Join(limitSending(GatewayPath(dir), GuestDevice, bytesPerSecond), limitSending(GuestPath(dir), vethInGuest, bytesPerSecond))
}

func limitSending(path, device string, bytesPerSecond int64) error {
	namespace, err := openNamespace(path)
	if err != nil {
		return err
	}
	defer namespace.Close()
	return namespace.inside(func() error {
		link, err := netlink.LinkByName(device)
		if err != nil {
			return err
		}
		bucket := &netlink.Tbf{QdiscAttrs: netlink.QdiscAttrs{LinkIndex: link.Attrs().Index, Parent: netlink.HANDLE_ROOT}}
		if bytesPerSecond == 0 {
			if err := netlink.QdiscDel(bucket); !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EINVAL) {
				return err
			}
			return nil
		}
		// The bucket holds two of the largest segments, and the queue a tenth of a second more.
		burst := uint32(max(128<<10, bytesPerSecond/50))
		bucket.Rate, bucket.Buffer, bucket.Limit = uint64(bytesPerSecond), netlink.Xmittime(uint64(bytesPerSecond), burst), burst+uint32(bytesPerSecond/10)
		if err := netlink.QdiscReplace(bucket); err != nil {
			return fmt.Errorf("add a token bucket, which needs the kernel's sch_tbf: %w", err)
		}
		return nil
	})
}
