package store

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

func TestListOfCommandsHasAllThatScriptsCall(t *testing.T) {
	files, err := filepath.Glob("*.go")
	must(t, err)
	listed := strings.Fields(strings.ReplaceAll(commandsInUse, ",", " "))
	for _, file := range files {
		source, err := os.ReadFile(file)
		must(t, err)
		for _, call := range regexp.MustCompile(`redis\.p?call\('(\w+)'`).FindAllStringSubmatch(string(source), -1) {
			if !slices.Contains(listed, call[1]) {
				t.Errorf("%s calls %s", file, call[1])
			}
		}
	}
}

func TestUserWhoLacksAPermissionIsRefusedBeforeAnyScriptRuns(t *testing.T) {
	admin := open(t)
	for rules, want := range map[string]string{
		"~{rouse}:* &{rouse}:* +@all -@dangerous": "", "~* resetchannels +@all": "PUBLISH, SUBSCRIBE;", "~* &* +@all -xadd": "XADD;",
		"~other:* &* +@all": "HSET", "~* &* +@all -@scripting": "EVAL;",
	} {
		must(t, admin.redis.ACLSetUser(t.Context(), "edge", strings.Fields("reset on >secret "+rules)...).Err())
		must(t, admin.redis.FlushAll(t.Context()).Err())
		s, err := New("unix://edge:secret@" + admin.redis.Options().Addr)
		must(t, err)
		_, err = s.Put(t.Context(), sandbox.Report{Record: newRecord(""), Events: []sandbox.Event{{Version: 1}}})
		unfit, _ := errors.AsType[Unfit](err)
		if written := admin.redis.DBSize(t.Context()).Val() > 0; !strings.Contains(string(unfit), want) || (err == nil) != (want == "") || written != (want == "") {
			t.Errorf("%s: got %v, and written is %t", rules, err, written)
		}
		must(t, s.Close())
	}
}

func TestRedisBeforeVersion7IsRefused(t *testing.T) {
	// Such a server lacks the function that the script asks for first.
	old := strings.Replace(fitnessScript, "acl_check_cmd", "absent", 1)
	if reply, err := open(t).redis.Eval(t.Context(), old, nil).StringSlice(); err != nil || !slices.Equal(reply, []string{"old"}) {
		t.Fatalf("got %q, %v", reply, err)
	}
}

// The Sentinel and the master have different names, and each a certificate for only its own.
func TestSentinelOverTLS(t *testing.T) {
	dir := t.TempDir()
	serve := func(name, alternative, config string, more ...string) (address string) {
		listener, err := net.Listen("tcp", name+":0")
		must(t, errors.Join(err, listener.Close()))
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		base := filepath.Join(dir, name)
		must(t, exec.Command("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN="+name, "-addext", "subjectAltName="+alternative, "-keyout", base+".key", "-out", base+".crt").Run())
		config += fmt.Sprintf("\nport 0\nbind %s\ntls-port %s\ntls-cert-file %s.crt\ntls-key-file %[3]s.key\ntls-ca-cert-file %s/127.0.0.2.crt\ntls-auth-clients no\ntls-replication yes\ndir %[4]s\n", name, port, base, dir)
		must(t, os.WriteFile(base+".conf", []byte(config), 0o600))
		server := exec.CommandContext(t.Context(), "redis-server", append([]string{base + ".conf"}, more...)...)
		must(t, server.Start())
		t.Cleanup(func() { _ = server.Wait() })
		return listener.Addr().String()
	}
	master := serve("127.0.0.2", "IP:127.0.0.2", "protected-mode no")
	sentinel := serve("127.0.0.1", "IP:127.0.0.1", "sentinel monitor rouse "+strings.Replace(master, ":", " ", 1)+" 1", "--sentinel")
	t.Setenv("SSL_CERT_DIR", dir)
	s, err := New("rediss://" + sentinel + "?master_name=rouse")
	must(t, err)
	defer s.Close()
	for deadline := time.Now().Add(30 * time.Second); s.Ping(t.Context()) != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal(s.Ping(t.Context()))
		}
	}
}
