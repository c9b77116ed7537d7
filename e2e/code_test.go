package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// TestCodeInterpreter has one server for all its parts.
func TestCodeInterpreter(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	addCodeInterpreter(t, up)
	for name, test := range map[string]func(*testing.T, lab){
		"DataFrame": testDataFrameOutlivesSleepAndForks, "Output": testCodeOutput, "Interrupts": testCodeInterrupts, "Contexts": testCodeContexts,
		"JavaScript": testJavaScript, "Template": testTemplatePromises, "CommandLine": testCodeCommand, "PandaStack": testPandaStackPython,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client, _ := up.For(t).NewWorkspace(strings.ToLower(name))
			s := client.Create(`"template": "code-interpreter", "persistent": true`)
			defer s.API("DELETE", "", "")
			test(t, lab{s, t})
		})
	}
	for name, test := range map[string]func(*testing.T, *rig.Client){"SDKs": testSDKsRunCode, "Examples": testExampleScripts} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client, _ := up.For(t).NewWorkspace(strings.ToLower(name))
			test(t, client)
		})
	}
}

// lab is a sandbox in which a test runs code.
type lab struct {
	*rig.Sandbox
	t *testing.T
}

type execution struct {
	Stdout, Stderr string
	Results        []struct {
		IsMain      bool `json:"is_main"`
		Text, HTML  string
		PNG         []byte
		JSON, Table json.RawMessage
		TableRows   int `json:"table_rows"`
	}
	Error     rouse.CodeError
	Count     int `json:"execution_count"`
	Truncated bool
}

// cell returns a request for code, with more fields of the JSON object.
func cell(code string, fields ...string) string {
	return strings.Join(append([]string{strings.TrimSuffix(rig.JSON("code", code), "}")}, fields...), ",") + "}"
}

func (l lab) try(code string, fields ...string) (e execution) {
	l.t.Helper()
	l.API("POST", "/code", cell(code, fields...)).Want(200).Decode(&e)
	return e
}

// run runs code that must succeed.
func (l lab) run(code string, fields ...string) execution {
	l.t.Helper()
	e := l.try(code, fields...)
	if e.Error.Name != "" {
		l.t.Fatalf("%s: %+v\n%s", code, e.Error, e.Stderr)
	}
	return e
}

// wantValue fails unless the code's last expression is shown as want.
func (l lab) wantValue(code, want string, fields ...string) {
	l.t.Helper()
	if e := l.run(code, fields...); len(e.Results) != 1 || !e.Results[0].IsMain || e.Results[0].Text != want {
		l.t.Fatalf("%s: want %s; got %+v", code, want, e)
	}
}

// wantError fails unless the code ends with this error.
func (l lab) wantError(code, name, mention string, fields ...string) execution {
	l.t.Helper()
	e := l.try(code, fields...)
	if e.Error.Name != name || !strings.Contains(e.Error.Value, mention) {
		l.t.Fatalf("%s: want %s with %q; got %+v", code, name, mention, e.Error)
	}
	return e
}

// begin starts code that first prints a line, and returns its stream once that line has come.
func (l lab) begin(code string) *rig.Events {
	l.t.Helper()
	events := l.Events("POST", "/code/stream", cell(code))
	events.Want("stdout", nil)
	return events
}

// plot draws the data frame in a color, and returns the most common color of the chart apart from white.
func (l lab) plot(color string) (commonest string) {
	l.t.Helper()
	e := l.run(`sales.plot.bar(x="city", color="` + color + `");`)
	equal(l.t, "the number of charts", len(e.Results), 1)
	chart, err := png.Decode(bytes.NewReader(e.Results[0].PNG))
	rig.Must(l.t, err)
	counts := map[string]int{}
	for y := range chart.Bounds().Dy() / 4 {
		for x := range chart.Bounds().Dx() / 4 {
			r, g, b, _ := chart.At(4*x, 4*y).RGBA()
			if seen := fmt.Sprintf("#%02x%02x%02x", r>>8, g>>8, b>>8); seen != "#ffffff" {
				if counts[seen]++; counts[seen] > counts[commonest] {
					commonest = seen
				}
			}
		}
	}
	return commonest
}

func testDataFrameOutlivesSleepAndForks(t *testing.T, l lab) {
	l.Write("/home/user/sales.csv", "city,sales\nLisbon,120\nOslo,80\nLisbon,30\n")
	loaded := l.run("import pandas\nsales = pandas.read_csv('sales.csv')\nsales.groupby('city').sum()").Results[0]
	equal(t, "the table", fmt.Sprint(string(loaded.Table), loaded.TableRows), `{"city":["Lisbon","Oslo"],"sales":[150,80]}2`)
	equal(t, "it is also HTML", strings.Contains(loaded.HTML, "<td>150</td>"), true)
	l.Sh("rm /home/user/sales.csv")
	equal(t, "the state", l.Act("hibernate").State, "hibernated")
	equal(t, "the color of the bars", l.plot("#123456"), "#123456")
	forks := l.Fork(3)
	for i, fork := range forks {
		lab{fork, t}.run(fmt.Sprint("sales.sales *= ", i+2))
	}
	for i, color := range []string{"#ff0000", "#00ff00", "#0000ff"} {
		fork := lab{forks[i], t}
		equal(t, "the color of a fork's bars", fork.plot(color), color)
		fork.wantValue("int(sales.sales.sum())", fmt.Sprint(230*(i+2)))
	}
	l.wantValue("int(sales.sales.sum())", "230")
}

func testCodeOutput(t *testing.T, l lab) {
	e := l.run("import os, sys\nprint('é')\nprint('err', file=sys.stderr)\ndisplay(1)\n{'b': [1, None], 'a': 2}")
	equal(t, "the output", fmt.Sprint(e.Stdout, e.Stderr, e.Count, len(e.Results), e.Results[0].IsMain), "é\nerr\n1 2 false")
	equal(t, "a dict", string(e.Results[1].JSON), `{"b":[1,null],"a":2}`)
	e = l.wantError("def divide():\n    return 1 / 0\ndivide()", "ZeroDivisionError", "division by zero")
	equal(t, "the traceback is plain and has the line: "+e.Error.Traceback, strings.Contains(e.Error.Traceback, "return 1 / 0") && !strings.Contains(e.Error.Traceback, "\x1b"), true)
	l.wantError("input()", "StdinNotImplementedError", "")
	l.wantValue("os.environ['WORD']", `'"é😀'`, `"env": {"WORD": "\"é😀"}`)
	l.wantValue("'WORD' in os.environ", "False")

	events := l.begin("print('first', flush=True)\nimport time\nwhile not os.path.exists('/tmp/go'): time.sleep(0.01)\ndisplay({'text/plain': 'x' * 900_000}, raw=True)\n1 / 0")
	l.Write("/tmp/go", "")
	var result struct{ Text string }
	events.Want("result", &result)
	equal(t, "the size of a large result", len(result.Text), 900_000)
	events.Want("exception", nil)
	equal(t, "the end", events.Want("end", nil).Data, `{"execution_count":6}`)

	e = l.wantError("print('x' * 8_000_000, flush=True)\n1 / 0", "ZeroDivisionError", "")
	equal(t, "too much output is cut", e.Truncated && len(e.Stdout) > 6<<20 && len(e.Stdout) < 7<<20, true)
	e = l.run("display({'text/plain': 'small', 'text/html': 'x' * 8_000_000}, raw=True)")
	equal(t, "too large a result", e.Results[0].Text+e.Results[0].HTML+" "+e.Stderr, "small rouse: a result's html was left out, because it is too large\n")

	var made struct{ Token string }
	l.API("POST", "/token", "").Want(201).Decode(&made)
	lab{l.Via(l.Client.As(made.Token)), t}.wantValue("divide.__name__", "'divide'")

	for body, mention := range map[string]string{
		`{"language": "cobol"}`: "javascript, python, typescript", `{"language": "python", "context": "python"}`: "both", `{"timeout_seconds": -1}`: "timeout_seconds",
	} {
		l.API("POST", "/code", body).WantProblem(422, "INVALID_REQUEST", mention)
	}
	plain := l.Client.Create(`"memory_mb": 128`)
	for _, path := range []string{"/code", "/code/stream", "/code/contexts"} {
		plain.API("POST", path, "").WantProblem(409, "FEATURE_UNSUPPORTED", "code-interpreter")
	}
}

func testCodeInterrupts(t *testing.T, l lab) {
	const endless = "print('started', flush=True)\ntime.sleep(600)"
	l.run("import os, signal, time\nkept = 42")
	e := l.wantError(endless, "TimeoutError", "was interrupted", `"timeout_seconds": 0.5`)
	equal(t, "the error says that it timed out, and where", *e.Error.TimedOut && strings.Contains(e.Error.Traceback, "time.sleep(600)"), true)

	events := l.begin(endless)
	l.wantError("kept = 0", "TimeoutError", "did not start", `"timeout_seconds": 0.1`)
	events.Close()
	l.wantValue("kept", "42")

	// The cell outlasts the idle timeout, and then the idle kernel lets the sandbox sleep.
	epoch := l.Record().Epoch
	events = l.begin("print('started', flush=True)\ntime.sleep(2.5)")
	l.Clocks(`"idle_timeout_seconds": 1`)
	events.Want("end", nil)
	equal(t, "the epoch", l.Await("hibernated").Epoch, epoch)
	l.Clocks(`"idle_timeout_seconds": 0`)
	l.wantValue("kept", "42")

	events = l.begin("signal.signal(signal.SIGINT, signal.SIG_IGN)\n" + endless)
	l.API("POST", "/code/contexts/python/restart", "").Want(204)
	events.Want("exception", &e.Error)
	equal(t, "the error", e.Error.Value, "the context was restarted or removed")
	l.wantError("kept", "NameError", "kept")

	l.wantError("import os; os._exit(3)", "KernelDied", "ended with code 3")
	l.wantValue("1 + 1", "2")
}

func testCodeContexts(t *testing.T, l lab) {
	var made rouse.CodeContext
	l.API("POST", "/code/contexts", `{"cwd": "/tmp", "user": "root"}`).Want(201).Decode(&made)
	own := `"context": "` + made.ID + `"`
	const who = "import getpass, os\nprint(getpass.getuser(), os.getuid(), os.getcwd(), 'x' in dir())\nx = 1"
	equal(t, "a new context", l.run(who, own).Stdout, "root 0 /tmp False\n")
	equal(t, "the default context", l.run(who).Stdout, "user 1000 /home/user False\n")
	equal(t, "the contexts", listed(l.Client, "/v1/sandboxes/"+l.ID+"/code/contexts"), "python javascript "+made.ID)
	l.API("POST", "/code/contexts", `{"cwd": "/none"}`).WantProblem(422, "INVALID_REQUEST", "cwd")
	l.API("POST", "/code/contexts", `{"user": "nemo"}`).WantProblem(422, "INVALID_REQUEST", "nemo")
	l.API("DELETE", "/code/contexts/"+made.ID, "").Want(204)
	l.API("POST", "/code", cell("x", own)).WantProblem(404, "NOT_FOUND", "no such context")
	l.wantValue("x", "1")
	l.Act("restart")
	l.wantError("x", "NameError", "")
}

func testJavaScript(t *testing.T, l lab) {
	const js = `"language": "javascript"`
	l.wantValue("import os from 'node:os'\nconst kept = await Promise.resolve(6)\nkept", "6", js)
	e := l.run("for (let i = 0; i < 500; i++) console.log(i); void process.stderr.write(require('path').join('a', os.platform()) + '\\n')", js)
	equal(t, "the output", fmt.Sprint(strings.Count(e.Stdout, "\n"), " ", e.Stderr, len(e.Results)), "500 a/linux\n0")
	e = l.wantError("function fail() { throw new RangeError('too far') }\nfail()", "RangeError", "too far", js)
	equal(t, "the traceback names the function", strings.Contains(e.Error.Traceback, "at fail"), true)
	l.wantError("while (true);", "TimeoutError", "was interrupted", js, `"timeout_seconds": 0.5`)
	l.wantError("await new Promise(resolve => setTimeout(resolve, 1000))", "TimeoutError", "", js, `"timeout_seconds": 0.1`)
	equal(t, "a variable of one run", l.run("console.log(process.env.WORD)", js, `"env": {"WORD": "é"}`).Stdout, "é\n")
	equal(t, "the state", l.Act("hibernate").State, "hibernated")
	lab{l.Fork(1)[0], t}.wantValue("process.env.WORD ?? kept * 7", "42", js)
}

// templatePromises installs packages that it has made itself, since a test has no internet.
const templatePromises = `set -e
cd; [[ $PWD == /home/user && $SHELL == /bin/bash ]]; source /dev/null
echo "$(locale charmap) $(sudo id -u) $(sudo locale charmap)"
mkdir -p repo wheel/made-1.dist-info package
(cd repo; git init -q; touch a; git add a; git commit -qm first; git log --format=%s)
cd wheel; echo 'word = "from a wheel"' >made.py; touch made-1.dist-info/RECORD
printf 'Metadata-Version: 2.1\nName: made\nVersion: 1\n' >made-1.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' >made-1.dist-info/WHEEL
python -m zipfile -c ../made-1-py3-none-any.whl *; cd
pip install --quiet --no-index --find-links . made; python -c 'import made; print(made.word)'
echo '{"name": "made", "version": "1.0.0", "bin": "index.js"}' >package/package.json
printf '#!/usr/bin/env node\nconsole.log("from npm")' >package/index.js
tar czf made.tgz package; npm install --offline --silent --global ./made.tgz; made
`

func testTemplatePromises(t *testing.T, l lab) {
	result := l.Exec(strings.TrimSuffix(rig.JSON("cmd", templatePromises), "}") + `, "user": "user"}`)
	equal(t, "the result", result, rig.Result{Stdout: "UTF-8 0 UTF-8\nfirst\nfrom a wheel\nfrom npm\n"})
}

func testCodeCommand(t *testing.T, l lab) {
	run := func(args ...string) string {
		p := rig.Start(t, []string{"ROUSE_URL=http://" + l.Client.Address, "ROUSE_API_KEY=" + l.Client.Key}, rig.Path("bin/rouse"), append([]string{"sandbox", "code", l.ID}, args...)...)
		return fmt.Sprint(p.Wait(), " ", p.Output())
	}
	equal(t, "output and a value", run("x = 6; print('set'); x * 7"), "0 set\n42\n")
	folder := t.TempDir()
	equal(t, "an image", run("--images", folder, "display({'image/png': 'aW1hZ2U='}, raw=True)"), "0 "+folder+"/image-1.png\n")
	saved, err := os.ReadFile(filepath.Join(folder, "image-1.png"))
	rig.Must(t, err)
	equal(t, "its bytes", string(saved), "image")
	equal(t, "JSON", run("--json", "print(x)"), `0 {"execution_count":3,"results":[],"stderr":"","stdout":"6\n","truncated":false}`+"\n")
	failed := run("--restart", "x")
	equal(t, "an exception: "+failed, failed[0] == '1' && strings.HasSuffix(failed, "NameError: name 'x' is not defined\n"), true)
}
