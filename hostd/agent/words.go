package agent

import (
	"strings"
	"unicode"
)

func shellLine(line string) []string { return []string{"/bin/sh", "-c", line} }

// plainWords splits a command line whose only shell syntax is the quoting of sandbox.ExecLine. An image may have no
// shell, and starting one would add a tenth to the boot time. Any other line is run by the shell.
func plainWords(line string) []string {
	var words []string
	var word strings.Builder
	inWord, quoted, escaped := false, false, false
	for _, r := range strings.TrimPrefix(line, "exec ") + " " {
		switch {
		case r == '\'' && !escaped:
			inWord, quoted = true, !quoted
		case quoted || escaped && r == '\'' || !escaped && isPlain(r):
			inWord, escaped = true, false
			word.WriteRune(r)
		case r == '\\' && !escaped:
			escaped = true
		case r != ' ' || escaped:
			return shellLine(line)
		case inWord:
			words, inWord = append(words, word.String()), false
			word.Reset()
		}
	}
	if quoted || len(words) == 0 || strings.Contains(words[0], "=") {
		return shellLine(line)
	}
	return words
}

func isPlain(r rune) bool {
	return strings.ContainsRune("_-./:=@,+", r) || unicode.IsLetter(r) || unicode.IsDigit(r)
}
