package mcptools

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"image"
	"image/png"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"pgregory.net/rapid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

func texts(a *answer) (all []string) {
	for _, content := range a.content {
		if text, ok := content.(*mcp.TextContent); ok {
			all = append(all, text.Text)
		}
	}
	return all
}

func wantMentions(t *testing.T, a *answer, mentions ...string) {
	t.Helper()
	for _, mention := range mentions {
		if all := strings.Join(texts(a), "\n"); !strings.Contains(all, mention) {
			t.Fatalf("want a mention of %q in %.500q", mention, all)
		}
	}
}

// longText draws text of up to several times maxText, with characters of every width, and with or without lines.
func longText(t *rapid.T) string {
	unit := rapid.StringOfN(rapid.RuneFrom([]rune("aé€😀\n")), 1, 20, -1).Draw(t, "unit")
	return strings.Repeat(unit, rapid.IntRange(1, 4).Draw(t, "halves")*maxText/2/len(unit)+rapid.IntRange(-2, 2).Draw(t, "more"))
}

func pngOf(t *testing.T, width, padding int) []byte {
	var data bytes.Buffer
	if err := png.Encode(&data, image.NewGray(image.Rect(0, 0, width, 1))); err != nil {
		t.Fatal(err)
	}
	return append(data.Bytes(), make([]byte, padding)...)
}

func TestLongOutputKeepsItsStartAndItsEnd(t *testing.T) {
	mark := regexp.MustCompile(`(?s)^(.*)\n\[\.\.\. (\d+) bytes cut \.\.\.\]\n(.*)$`)
	rapid.Check(t, func(t *rapid.T) {
		text, output := longText(t), clip{}
		for chunk := range slices.Chunk([]byte(text), rapid.IntRange(1, 3*maxText).Draw(t, "chunk")) {
			output.add(chunk)
		}
		if len(text) <= maxText {
			if output.String() != text || output.isCut() {
				t.Fatal("output that fits was changed")
			}
			return
		}
		parts := mark.FindStringSubmatch(output.String())
		head, tail := parts[1], parts[3]
		cut, _ := strconv.Atoi(parts[2])
		// The line break before the mark may be the text's own.
		if lost := len(text) - len(head) - len(tail); lost != cut && lost != cut+1 {
			t.Fatalf("the mark says %d bytes, and %d are gone", cut, lost)
		}
		if !strings.HasPrefix(text, head) || !strings.HasSuffix(text, tail) || min(len(head), len(tail)) < maxText/4 || len(head)+len(tail) > maxText {
			t.Fatalf("kept %d and %d bytes, which are not the text's start and end", len(head), len(tail))
		}
	})
}

func TestOutputLosesColoursAndMarksBytesThatAreNotText(t *testing.T) {
	if got := readable([]byte("\x1b[0;31mred\x1b[0m\té\x00\xff\r\n")); got != "red\té\ufffd\ufffd\r\n" {
		t.Fatalf("got %q", got)
	}
}

func TestFollowingTheOffsetsGivesTheWholeFile(t *testing.T) {
	nextOffset := regexp.MustCompile(`with offset (\d+)`)
	rapid.Check(t, func(t *rapid.T) {
		file, got := longText(t), ""
		p := piece{size: rapid.SampledFrom([]int64{0, int64(len(file))}).Draw(t, "size"), base64: rapid.Bool().Draw(t, "base64")}
		for {
			var a answer
			if err := p.read(strings.NewReader(file), &a); err != nil || a.failed {
				t.Fatalf("at %d: %v %q", p.offset, err, texts(&a))
			}
			said := texts(&a)
			if len(said[0]) > maxText || !utf8.ValidString(said[0]) {
				t.Fatalf("a piece of %d bytes is too long, or splits a character", len(said[0]))
			}
			if decoded, _ := base64.StdEncoding.DecodeString(said[0]); p.base64 {
				said[0] = string(decoded)
			}
			if got += said[0]; len(said) == 1 {
				break
			}
			p.offset, _ = strconv.ParseInt(nextOffset.FindStringSubmatch(said[1])[1], 10, 64)
		}
		if got != file {
			t.Fatalf("got %d bytes that differ from the file's %d", len(got), len(file))
		}
	})
}

func TestFileThatIsNotPlainTextIsExplained(t *testing.T) {
	for _, c := range []struct {
		content, mention string
		offset           int64
		failed           bool
	}{
		{content: "", mention: "has 0 bytes"},
		{content: "abc", offset: 3, mention: "has 3 bytes"},
		{content: "€uro", offset: 1, mention: "uro"},
		{content: "%PDF-1.7\n\x00\xff", mention: "11 bytes, and looks like application/pdf", failed: true},
		{content: "caf\xe9", mention: "not UTF-8", failed: true},
		{content: "\x89PNG\r\n\x1a\nbroken", mention: "not a valid PNG", failed: true},
		{content: string(pngOf(t, maxImageSide+1, 0)), mention: "8001 by 1 pixels", failed: true},
		{content: string(pngOf(t, 1, maxImageBytes)), mention: "2 MiB", failed: true},
	} {
		var a answer
		if err := (piece{size: int64(len(c.content)), offset: c.offset}).read(strings.NewReader(c.content), &a); err != nil || a.failed != c.failed || a.images > 0 {
			t.Fatalf("%.20q: %v %+v", c.content, err, a)
		}
		wantMentions(t, &a, c.mention)
	}
	if err := (piece{offset: 4}).read(strings.NewReader("abc"), &answer{}); !sandbox.Is(err, sandbox.CodeInvalid) {
		t.Fatalf("an offset past the end: %v", err)
	}
}

func TestFileThatBreaksOffDoesNotLookWhole(t *testing.T) {
	broken := io.MultiReader(strings.NewReader("the start"), iotest.ErrReader(errors.New("reset")))
	if err := (piece{}).read(broken, &answer{}); !sandbox.Is(err, sandbox.CodeBadGateway) {
		t.Fatalf("got %v", err)
	}
}

func TestPageOfLongNamesIsShortenedAndLosesNone(t *testing.T) {
	var a answer
	err := sayFolder(&a, func(limit int) (folder sandbox.Folder, _ error) {
		for n := range limit {
			folder.Entries = append(folder.Entries, sandbox.FileEntry{Name: fmt.Sprintf("%0200d\n", n), Mode: "0644"})
		}
		folder.NextCursor = new(fmt.Sprint("after-", limit))
		return folder, nil
	})
	if page := texts(&a)[0]; err != nil || len(page) > maxText || strings.Count(page, "\n") != 64 {
		t.Fatalf("%v: a page of %d bytes and %d lines", err, len(page), strings.Count(page, "\n"))
	}
	wantMentions(t, &a, "after 64 entries", `cursor "after-64"`)
}

func TestFullPageOfSandboxesFits(t *testing.T) {
	longest := sandbox.Record{Spec: sandbox.Spec{Name: strings.Repeat("n", 63), Template: strings.Repeat("t", 71), MemoryMB: 1 << 20, Metadata: madeBy()}}
	longest.State, longest.ParentID[0] = sandbox.Hibernated, 1
	if size := sandboxesPerPage * len(describe(longest)); size > maxText {
		t.Fatalf("a page can have %d bytes", size)
	}
}

func TestCodeThatProducesTooMuchIsBounded(t *testing.T) {
	var a answer
	output, flood := cell{answer: &a}, strings.Repeat("x", 100<<10)
	for range 20 {
		output.add(sandbox.CodeOutput{Stdout: flood})
		output.add(sandbox.CodeOutput{Result: &sandbox.CodeResult{Text: flood}})
		output.add(sandbox.CodeOutput{Result: &sandbox.CodeResult{Text: "<Figure>", PNG: pngOf(t, 1, 0)}})
	}
	output.add(sandbox.CodeOutput{Error: &sandbox.CodeError{Name: "ValueError", Value: flood, Traceback: flood + "the last frame"}})
	output.finish()
	if size := len(strings.Join(texts(&a), "")); a.images != maxImages || !a.failed || size > 3*maxText+1000 {
		t.Fatalf("%d images and %d bytes of text; failed is %v", a.images, size, a.failed)
	}
	wantMentions(t, &a, "Images left out: 12", "stdout was cut: it has 2048000 bytes", "result was cut", "ValueError", "the last frame")
}
