package template

import (
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
)

var (
	baseFolders = map[string]fs.FileMode{
		".": 0o755, "bin": 0o755, "sbin": 0o755, "dev": 0o755, "etc": 0o755, "home": 0o755, "proc": 0o555,
		"root": 0o700, "run": 0o755, "sys": 0o555, "tmp": 0o777 | fs.ModeSticky, "usr": 0o755, "usr/bin": 0o755,
		"usr/local": 0o755, "usr/local/bin": 0o755, "var": 0o755, "var/log": 0o755, "var/tmp": 0o777 | fs.ModeSticky,
	}
	baseFiles = map[string]string{
		"etc/passwd":      "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n",
		"etc/group":       "root:x:0:\nnogroup:x:65534:\n",
		"etc/resolv.conf": "nameserver " + agentapi.GatewayIP + "\n",
		"etc/hosts":       "127.0.0.1 localhost sandbox\n::1 localhost\n",
	}
)

// FindBusyBox returns the path of a busybox that the base template can use.
func FindBusyBox(busybox string) (string, error) {
	program, err := exec.LookPath(busybox)
	if err == nil {
		err = RequireStatic(program)
	}
	if err != nil {
		return "", fmt.Errorf("install the busybox-static package: %w", err)
	}
	return program, nil
}

func (s *Store) addBase(busybox string) error {
	program, err := FindBusyBox(busybox)
	if err != nil {
		return err
	}
	binary, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	s.base = sandbox.Template{ID: fmt.Sprintf("%x", sha256.Sum256(fmt.Append(binary, baseFolders, baseFiles))), Name: sandbox.DefaultTemplate}
	if built, err := os.Stat(s.Layers(s.base.ID)[0]); err == nil {
		s.base.CreatedAt = built.ModTime().UTC()
		return nil
	}
	s.base.CreatedAt = time.Now().UTC()
	draft, err := s.draft(func(d *Draft, root *os.Root) error {
		d.ID = s.base.ID
		applets, err := exec.Command(program, "--list").Output()
		if err != nil {
			return fmt.Errorf("list the applets of %s: %w", program, err)
		}
		// Modes are set apart from creation, where the umask would apply.
		for name, mode := range baseFolders {
			err = errors.Join(err, root.MkdirAll(name, 0o755), root.Chmod(name, mode))
		}
		for name, content := range baseFiles {
			err = errors.Join(err, root.WriteFile(name, []byte(content), 0o644), root.Chmod(name, 0o644))
		}
		for applet := range strings.FieldsSeq(string(applets)) {
			if applet != "busybox" {
				err = errors.Join(err, root.Symlink("busybox", path.Join("bin", applet)))
			}
		}
		return errors.Join(err, root.WriteFile("bin/busybox", binary, 0o755), root.Chmod("bin/busybox", 0o755),
			root.Symlink("../../bin/busybox", "usr/bin/env"))
	})
	if err != nil {
		return err
	}
	return s.keep(draft)
}

// RequireStatic refuses a program that needs shared libraries, which a guest may not have.
func RequireStatic(program string) error {
	file, err := elf.Open(program)
	if err != nil {
		return fmt.Errorf("read %s: %w", program, err)
	}
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return fmt.Errorf("%s is not statically linked", program)
	}
	return nil
}
