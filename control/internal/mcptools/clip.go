package mcptools

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// clip keeps the start and the end of a stream of any length, maxText bytes in all. The zero value is empty.
type clip struct {
	head, tail []byte
	total      int64
}

func (c *clip) add(data []byte) {
	const half = maxText / 2
	c.total += int64(len(data))
	room := min(half-len(c.head), len(data))
	c.head, data = append(c.head, data[:room]...), data[room:]
	c.tail = append(c.tail, data[max(0, len(data)-half):]...)
	c.tail = c.tail[max(0, len(c.tail)-half):]
}

func (c *clip) isCut() bool { return c.total > maxText }

// String returns the stream as readable text, with a mark in place of what was cut.
func (c *clip) String() string {
	if !c.isCut() {
		return readable(slices.Concat(c.head, c.tail))
	}
	head, tail := trimEnd(c.head), trimStart(c.tail)
	return fmt.Sprintf("%s\n[... %d bytes cut ...]\n%s", strings.TrimSuffix(readable(head), "\n"), c.total-int64(len(head)+len(tail)), readable(tail))
}

// trimEnd shortens text that was cut off, to its last whole line or, if that would lose more than half, to its last whole character.
func trimEnd(text []byte) []byte {
	if at := bytes.LastIndexByte(text, '\n'); at >= len(text)/2 {
		return text[:at+1]
	}
	for at := len(text) - 1; at >= max(0, len(text)-utf8.UTFMax); at-- {
		if utf8.RuneStart(text[at]) && !utf8.FullRune(text[at:]) {
			return text[:at]
		}
	}
	return text
}

// trimStart is trimEnd for text whose start was cut off.
func trimStart(text []byte) []byte {
	if at := bytes.IndexByte(text[:len(text)/2], '\n'); at >= 0 {
		return text[at+1:]
	}
	return fromWholeCharacter(text)
}

// fromWholeCharacter drops the end of a character from the start of text.
func fromWholeCharacter(text []byte) []byte {
	for dropped := 1; dropped < utf8.UTFMax && len(text) > 0 && !utf8.RuneStart(text[0]); dropped++ {
		text = text[1:]
	}
	return text
}

var terminalCodes = regexp.MustCompile("\x1b\\[[0-?]*[ -/]*[@-~]")

// readable drops a terminal's colours, and puts U+FFFD in place of each byte that is not text.
func readable(output []byte) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\r' && r != '\t' {
			return utf8.RuneError
		}
		return r
	}, string(terminalCodes.ReplaceAll(output, nil)))
}
