package chunks

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

// Key encrypts with AES-256-GCM. The nil Key leaves bytes as they are.
type Key []byte

// sealOverhead is the nonce and the tag that encryption adds.
const sealOverhead = 12 + 16

func (k Key) cipher() (cipher.AEAD, error) {
	if k == nil {
		return nil, nil
	}
	block, err := aes.NewCipher(k)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// Seal encrypts a small object, such as an index.
func (k Key) Seal(data []byte) ([]byte, error) {
	aead, err := k.cipher()
	if aead == nil {
		return data, err
	}
	return aead.Seal(nil, nil, data, nil), nil
}

// Open undoes Seal.
func (k Key) Open(data []byte) ([]byte, error) {
	aead, err := k.cipher()
	if aead == nil {
		return data, err
	}
	return aead.Open(nil, nil, data, nil)
}

func idOf(content []byte) ID {
	digest := sha256.Sum256(content)
	return ID(digest[:])
}

// Neither can fail with these options. Each chunk has a checksum already.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(2), zstd.WithWindowSize(MaxChunk))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(MaxChunk))
		return decoder
	})
)

// Codec is a way to compress chunks, and the first byte of a chunk that is compressed that way.
type Codec byte

const (
	// Zstd stores the memory of common servers in about a fifth of its size.
	Zstd Codec = iota
	// S2 needs about a third, and is three times as fast to read.
	S2
)

// appendStored appends a chunk's stored form to pack. The content is compressed only if that saves an eighth, so the
// lengths tell whether it is.
func (c Codec) appendStored(pack, content []byte, id ID, aead cipher.AEAD) []byte {
	start := len(pack)
	if pack = append(pack, byte(c)); c == S2 {
		pack = slices.Grow(pack, s2.MaxEncodedLen(len(content)))
		pack = append(pack, s2.EncodeBetter(pack[len(pack):cap(pack)], content)...)
	} else {
		pack = compressor().EncodeAll(content, pack)
	}
	if len(pack)-start > len(content)*7/8 {
		pack = append(pack[:start], content...)
	}
	if aead == nil {
		return pack
	}
	buffer := buffers.Get().(*chunkBuffer)
	defer buffers.Put(buffer)
	return aead.Seal(pack[:start], nil, append(buffer[:0], pack[start:]...), id[:])
}

// chunkBuffer holds any chunk, in any form.
type chunkBuffer [MaxChunk + sealOverhead]byte

var buffers = sync.Pool{New: func() any { return new(chunkBuffer) }}

// decode turns a chunk's stored form, which it may overwrite, into its content.
func (c Chunk) decode(content, stored []byte, aead cipher.AEAD) (err error) {
	if aead != nil {
		if stored, err = aead.Open(stored[:0], nil, stored, c.ID[:]); err != nil {
			return err
		}
	}
	switch {
	case len(stored) == len(content):
	case len(stored) > 0 && Codec(stored[0]) == S2:
		if length, err := s2.DecodedLen(stored[1:]); err != nil || length != len(content) {
			return ErrDamaged
		}
		_, err = s2.Decode(content, stored[1:])
		return err
	case len(stored) > 0 && Codec(stored[0]) == Zstd:
		// With room to spare the decoder takes a faster path, on which it writes past the end.
		buffer := buffers.Get().(*chunkBuffer)
		defer buffers.Put(buffer)
		stored, err = decompressor().DecodeAll(stored[1:], buffer[:0])
	}
	if copy(content, stored); err != nil || len(stored) != len(content) {
		return ErrDamaged
	}
	return nil
}
