package relays

import (
	"testing"
)

const (
	tlsRequest = "\x00\x00\x00\x08\x04\xd2\x16\x2f"
	gssRequest = "\x00\x00\x00\x08\x04\xd2\x16\x30"
	startup    = "\x00\x00\x00\x10\x00\x03\x00\x00user\x00a\x00\x00"
	query      = "Q\x00\x00\x00\x06;\x00"
	notice     = "N\x00\x00\x00\x05\x00"
	ready      = "Z\x00\x00\x00\x05I"
)

// isWaitingAfter plays a conversation, in which ">" starts the client's bytes, "<" the app's, and "." is the app's end.
func isWaitingAfter(steps ...string) bool {
	var a answers
	for _, step := range steps {
		switch data := []byte(step[1:]); step[0] {
		case '>':
			a.fromClient(data)
		case '<':
			a.fromApp(data)
		default:
			a.end()
		}
	}
	return !a.askedAt().IsZero()
}

func TestClientWaitsUntilItsAppHasAnswered(t *testing.T) {
	for name, c := range map[string]struct {
		steps []string
		waits bool
	}{
		"silence":                          {nil, false},
		"a greeting":                       {[]string{"<SSH-2.0"}, false},
		"a question":                       {[]string{"<hello", ">GET a"}, true},
		"an answer":                        {[]string{">GET a", "<1"}, false},
		"the app's end":                    {[]string{">GET a", "."}, false},
		"a question after the app's end":   {[]string{".", ">GET a"}, false},
		"PostgreSQL is ready":              {[]string{">" + startup, "<" + notice + ready}, false},
		"a notice within a query":          {[]string{">" + startup, "<" + ready, ">" + query, "<" + notice}, true},
		"a notice between queries":         {[]string{">" + startup, "<" + ready, "<" + notice}, false},
		"the first of two queries":         {[]string{">" + startup, "<" + ready, ">" + query + query, "<" + ready}, true},
		"both of two queries":              {[]string{">" + startup, "<" + ready, ">" + query + query, "<" + ready, "<" + ready + notice}, false},
		"a split startup":                  {[]string{">" + startup[:3], ">" + startup[3:10], ">" + startup[10:], "<" + notice}, true},
		"a copy with two Syncs":            {[]string{">" + startup, "<" + ready, ">S\x00\x00\x00\x04", "<G\x00\x00\x00\x04", ">S\x00\x00\x00\x04", "<" + ready}, false},
		"an open transaction":              {[]string{">" + startup, "<" + ready, ">" + query, "<" + ready[:5] + "T"}, false},
		"after refusals of GSSAPI and TLS": {[]string{">" + gssRequest, "<N", ">" + tlsRequest, "<N", ">" + startup, "<" + notice}, true},
		"PostgreSQL inside TLS":            {[]string{">" + tlsRequest, "<S", ">\x16\x03\x01 a handshake", "<\x16"}, false},
		"a late message like a startup":    {[]string{">a", ">b", ">c", ">" + startup, "<1"}, false},
	} {
		if got := isWaitingAfter(c.steps...); got != c.waits {
			t.Errorf("%s: waiting is %v", name, got)
		}
	}
}

// FuzzAnswers checks that it does not matter how PostgreSQL's messages are split into writes.
func FuzzAnswers(f *testing.F) {
	f.Add("a notice", uint8(1), true)
	f.Add("", uint8(4), false)
	f.Fuzz(func(t *testing.T, text string, size uint8, isAnswered bool) {
		text = text[:min(len(text), 80)]
		sent, steps := "N\x00\x00\x00"+string([]byte{byte(4 + len(text))})+text, []string{">" + startup, "<" + ready, ">" + query}
		if isAnswered {
			sent += ready
		}
		for sent != "" {
			n := min(len(sent), 1+int(size))
			steps, sent = append(steps, "<"+sent[:n]), sent[n:]
		}
		if isWaitingAfter(steps...) == isAnswered {
			t.Errorf("after %q waiting is %v", steps, isAnswered)
		}
		if !isWaitingAfter(">" + text) {
			t.Errorf("%q is no question", text)
		}
	})
}
