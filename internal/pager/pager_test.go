package pager

import (
	"encoding/binary"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

func pagesMap(ranges ...[3]uint64) []byte {
	var message []byte
	for _, r := range ranges {
		var entry []byte
		for i, number := range []protowire.Number{1, 2, 5} {
			entry = protowire.AppendVarint(protowire.AppendTag(entry, number, protowire.VarintType), r[i])
		}
		message = protowire.AppendBytes(protowire.AppendTag(message, 3, protowire.BytesType), entry)
	}
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(message))), message...)
}

func TestPagesMapGivesTheOffsetOfEachSavedRange(t *testing.T) {
	got := parsePagesMap(pagesMap([3]uint64{0, 4096, 1}, [3]uint64{4096, 8192, 0}, [3]uint64{16384, 32768, 1}))
	if want := []savedRange{{0, 4096, 0}, {16384, 32768, 4096}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func FuzzPagesMap(f *testing.F) {
	f.Add(pagesMap([3]uint64{0, 4096, 1}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(parsePagesMap(data))+len(parseSpans(data)) > len(data) {
			t.Error("there are more ranges than bytes")
		}
	})
}
