package keptconn

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"
)

// Reset ends connections that a restored guest still has, and for which the host has no socket. It sends the guest a SYN on
// each. The guest answers with its sequence numbers (RFC 5961, section 4), and the gateway's kernel answers that with a reset.
func Reset(gateway Namespace, stale []Ends) error {
	if len(stale) == 0 {
		return nil
	}
	return gateway.Inside(func() error {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_RAW)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		for _, ends := range stale {
			err = errors.Join(err, unix.Sendto(fd, synPacket(ends), 0, sockaddr(ends.Guest)))
		}
		return err
	})
}

// synPacket returns an IPv4 packet with a SYN. The kernel fills in the IP header's length and checksum.
func synPacket(ends Ends) []byte {
	const headerBytes, synFlag = 20, 2
	packet := make([]byte, 2*headerBytes)
	ip, tcp := packet[:headerBytes], packet[headerBytes:]
	ip[0], ip[8], ip[9] = 4<<4|headerBytes/4, 64, unix.IPPROTO_TCP
	copy(ip[12:], ends.Host.Addr().AsSlice())
	copy(ip[16:], ends.Guest.Addr().AsSlice())
	binary.BigEndian.PutUint16(tcp, ends.Host.Port())
	binary.BigEndian.PutUint16(tcp[2:], ends.Guest.Port())
	tcp[12], tcp[13] = headerBytes/4<<4, synFlag
	// TCP's checksum covers the protocol, the length, both addresses and the segment.
	sum := uint32(unix.IPPROTO_TCP + headerBytes)
	for at := 12; at < len(packet); at += 2 {
		sum += uint32(binary.BigEndian.Uint16(packet[at:]))
	}
	for sum > 0xffff {
		sum = sum&0xffff + sum>>16
	}
	binary.BigEndian.PutUint16(tcp[16:], ^uint16(sum))
	return packet
}
