package wsconn

import "encoding/binary"

// framing follows one direction: an HTTP head, and then frames.
type framing struct {
	headEnd  int    // how much of the blank line that ends the head has been seen
	header   []byte // of the frame that is starting
	left     uint64 // of its payload
	size     uint64 // of its whole payload
	opcode   byte
	sawClose bool
}

const blankLine = "\r\n\r\n"

func (f *framing) betweenFrames() bool {
	return f.headEnd == len(blankLine) && len(f.header) == 0 && f.left == 0
}

// headerSize returns the size of a header from its second byte.
func headerSize(second byte) int {
	size := 2 + int(second>>7)*4
	switch second & 0x7f {
	case 126:
		size += 2
	case 127:
		size += 8
	}
	return size
}

// step takes bytes up to the end of the head or of a frame. It returns their number, and whether they are
// anything other than a control frame.
func (f *framing) step(data []byte) (n int, message bool) {
	if f.headEnd < len(blankLine) {
		for ; n < len(data) && f.headEnd < len(blankLine); n++ {
			if data[n] != blankLine[f.headEnd] {
				f.headEnd = 0
			}
			if data[n] == blankLine[f.headEnd] {
				f.headEnd++
			}
		}
		return n, true
	}
	for f.left == 0 && n < len(data) {
		f.header, n = append(f.header, data[n]), n+1
		f.opcode = f.header[0] & 0x0f
		if len(f.header) >= 2 && len(f.header) == headerSize(f.header[1]) {
			switch f.left = uint64(f.header[1] & 0x7f); f.left {
			case 126:
				f.left = uint64(binary.BigEndian.Uint16(f.header[2:]))
			case 127:
				f.left = binary.BigEndian.Uint64(f.header[2:])
			}
			f.header, f.size, f.sawClose = f.header[:0], f.left, f.sawClose || f.opcode == opClose
			break
		}
	}
	payload := min(f.left, uint64(len(data)-n))
	f.left -= payload
	return n + int(payload), f.opcode < opClose
}
