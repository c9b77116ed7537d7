package mcptools

import (
	"bytes"
	"fmt"
	"image"
	_ "image/gif" // These three are the formats that models take.
	_ "image/jpeg"
	_ "image/png"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// maxText is the most bytes of one stream of output, one piece of a file or one page of a list.
	maxText = 16 << 10
	// These bound the images of one answer. A model's API refuses the whole conversation for one image that is too large.
	maxImages, maxImageBytes, maxImageSide = 8, 2 << 20, 8000
)

// answer is what a tool tells the model.
type answer struct {
	content            []mcp.Content
	failed             bool
	images, imageBytes int
}

// quote adds text exactly as it is. The caller has bounded it.
func (a *answer) quote(text string) { a.content = append(a.content, &mcp.TextContent{Text: text}) }

// say adds a message. It is cut if it is too long, since its arguments may come from a guest.
func (a *answer) say(format string, args ...any) {
	var message clip
	message.add(fmt.Appendf(nil, format, args...))
	a.quote(message.String())
}

// fail adds a message, and marks the answer as an error.
func (a *answer) fail(format string, args ...any) {
	a.say(format, args...)
	a.failed = true
}

// sayOutput adds a stream of output under its name, unless it is empty. rest says how to get what was cut.
func (a *answer) sayOutput(name string, output *clip, rest string) {
	if output.total > 0 {
		a.quote(name + ":\n" + output.String())
	}
	if output.isCut() {
		a.say("[%s was cut: it has %d bytes, and only its start and its end are shown. %s]", name, output.total, rest)
	}
}

// show adds an image, or returns why a model cannot be given it.
func (a *answer) show(data []byte) error {
	size, format, err := image.DecodeConfig(bytes.NewReader(data))
	switch {
	case err != nil:
		return fmt.Errorf("it is not a valid PNG, JPEG or GIF: %w", err)
	case max(size.Width, size.Height) > maxImageSide:
		return fmt.Errorf("it has %d by %d pixels, and a side is limited to %d", size.Width, size.Height, maxImageSide)
	case a.images == maxImages || a.imageBytes+len(data) > maxImageBytes:
		return fmt.Errorf("an answer is limited to %d images and %d MiB of them", maxImages, maxImageBytes>>20)
	}
	a.images, a.imageBytes = a.images+1, a.imageBytes+len(data)
	a.content = append(a.content, &mcp.ImageContent{Data: data, MIMEType: "image/" + format})
	return nil
}

func (a *answer) result() *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: a.content, IsError: a.failed}
}
