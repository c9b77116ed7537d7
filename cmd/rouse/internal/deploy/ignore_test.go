package deploy

import (
	"io"
	"strings"
	"testing"

	"github.com/moby/patternmatcher"
)

func TestIgnoreFileNamesTheLineThatIsMisreadOrWrong(t *testing.T) {
	for text, want := range map[string]string{
		"a\r\n.env # secrets":      "Warning: file:2: ",
		"\ufeffa\rb\rdata\\app.db": "Warning: file:3: ",
		"a\n\n[b":                  "file:3: \"[b\" is not a pattern",
		"a\n![b":                   "file:2: ",
		"a\n!":                     "file:2: ",
		"\ufeff# a # note\\x\n\\#a\n\\[b\\]\n**/c": "",
	} {
		var said strings.Builder
		if _, err := parseIgnoreFile("file", text, &said); err != nil {
			said.WriteString(err.Error())
		}
		if !strings.HasPrefix(said.String(), want) || (want == "") != (said.Len() == 0) {
			t.Errorf("%q: got %q, want %q", text, said.String(), want)
		}
	}
}

func FuzzIgnoreFile(f *testing.F) {
	f.Add(".env # a\r\n!**/b\\[c]")
	f.Fuzz(func(t *testing.T, text string) {
		if patterns, err := parseIgnoreFile("file", text, io.Discard); err == nil {
			if _, err := patternmatcher.New(patterns); err != nil {
				t.Errorf("a fault with no line: %v", err)
			}
		}
	})
}
