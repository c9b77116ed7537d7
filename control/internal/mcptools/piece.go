package mcptools

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// piece is the part of a file that one call reads.
type piece struct {
	// size is what the guest says of the whole file. A file can grow meanwhile, and those in /proc say 0.
	size, offset int64
	base64       bool
}

// read answers with the piece of a file's content: as text, as an image or in base64, or else with what kind of file it is.
func (p piece) read(content io.Reader, a *answer) error {
	file := bufio.NewReader(content)
	start, err := file.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) {
		return cutShort(err)
	}
	kind, _, _ := strings.Cut(http.DetectContentType(start), ";")
	if skipped, err := io.CopyN(io.Discard, file, p.offset); errors.Is(err, io.EOF) {
		return sandbox.Invalid("offset", "is past the end of the file, which has %d bytes", skipped)
	} else if err != nil {
		return cutShort(err)
	}
	isImage, limit := p.offset == 0 && !p.base64 && slices.Contains([]string{"image/png", "image/jpeg", "image/gif"}, kind), maxText
	if isImage {
		limit = maxImageBytes
	} else if p.base64 {
		limit = base64.StdEncoding.DecodedLen(maxText)
	}
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if err != nil {
		return cutShort(err)
	}
	if isImage {
		if err := a.show(data); err != nil {
			a.fail("The image cannot be shown, because %v. Make a smaller copy in the sandbox and read that, or ask for base64.", err)
		}
		return nil
	}
	p.say(a, kind, data[:min(len(data), limit)], len(data) > limit)
	return nil
}

// say answers with data, which starts at the offset. more means that the file goes on after it.
func (p piece) say(a *answer, kind string, data []byte, more bool) {
	if more && !p.base64 {
		data = trimEnd(data)
	}
	next := p.offset + int64(len(data))
	if p.offset > 0 && !p.base64 {
		data = fromWholeCharacter(data)
	}
	switch {
	case len(data) == 0:
		a.say("[There is nothing to read: the file has %d bytes.]", next)
	case p.base64:
		a.quote(base64.StdEncoding.EncodeToString(data))
	case !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
		a.fail("The file is not UTF-8 text. It has %d bytes, and looks like %s. Inspect or convert it with run_command or run_code, or ask for base64.", p.size, kind)
		return
	default:
		a.quote(string(data))
	}
	if more && p.size > next {
		a.say("[The file was cut at byte %d of %d. For the rest, call read_file with offset %d.]", next, p.size, next)
	} else if more {
		a.say("[The file was cut. For the rest, call read_file with offset %d.]", next)
	}
}

func cutShort(cause error) error {
	return sandbox.Errorf(sandbox.CodeBadGateway, "the file did not arrive whole").Because(cause)
}
