package kernel

import (
	"encoding/binary"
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
