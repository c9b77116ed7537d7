package kernels

import (
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

func TestAnswerJoinsLinesHoweverTheyAreCut(t *testing.T) {
	const output = `{"stdout":"é"}` + "\n" + `{"result":{"png":"not base64"}}` + "\n" + `{"stdout":"!"}` + "\n" + `{"end":true}` + "\n"
	for cut := range len(output) {
		var got string
		answer := Answer{Receive: func(m Message) { got += m.Stdout + m.Stderr }}
		for _, part := range []string{output[:cut], output[cut:]} {
			if err := answer.Add(sandbox.Stdout, []byte(part)); err != nil {
				t.Fatal(err)
			}
		}
		if err := answer.Finish(sandbox.Exit{}); err != nil || got != "érouse: a result was left out, because it is malformed\n!" {
			t.Fatalf("cut at %d: %q, %v", cut, got, err)
		}
	}
}

func TestAnswerBoundsWhatAGuestSends(t *testing.T) {
	for name, test := range map[string]struct {
		stream, output string
		exit           int
		want           sandbox.Code
	}{
		"an endless line":    {sandbox.Stdout, strings.Repeat("x", maxLine+1), 0, sandbox.CodeBadGateway},
		"a long stderr":      {sandbox.Stderr, strings.Repeat("x", 1<<20), 1, sandbox.CodeBadGateway},
		"a code of the edge": {sandbox.Stdout, `{"problem":{"code":"UNAUTHORIZED"}}` + "\n", 0, sandbox.CodeBadGateway},
		"a long refusal":     {sandbox.Stdout, `{"problem":{"code":"NOT_FOUND","detail":"` + strings.Repeat("x", 1<<20) + `"}}` + "\n", 0, sandbox.CodeNoRoute},
		"no end":             {sandbox.Stdout, `{"stdout":"x"}` + "\n", 0, sandbox.CodeBadGateway},
		"no Python":          {sandbox.Stderr, "not found", 127, sandbox.CodeUnsupported},
	} {
		answer := Answer{Receive: func(Message) {}}
		err := answer.Add(test.stream, []byte(test.output))
		if err == nil {
			err = answer.Finish(sandbox.Exit{ExitCode: test.exit})
		}
		if !sandbox.Is(err, test.want) || len(err.Error()) > 600 {
			t.Errorf("%s: %.700v", name, err)
		}
	}
}
