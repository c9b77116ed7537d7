package agent

import (
	"cmp"
	"errors"
	"net/http"
	"os"
	"os/user"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// account is a user of the guest. The zero account is the agent's own: root, with no other groups.
type account struct {
	*syscall.Credential
	name, home string
	// privileged means that the account's file calls have root's permissions. It still owns what they create.
	privileged bool
}

// findAccount reads USER or USER:GROUP as Docker does. A UID need not be in /etc/passwd, and then has the group 0. A
// group that is given replaces all the user's groups.
func findAccount(spec string) (account, error) {
	if spec == "" {
		return account{}, nil
	}
	name, group, _ := strings.Cut(spec, ":")
	found := account{Credential: new(syscall.Credential), home: "/"}
	uid, isID := parseID(name)
	lookUp := user.Lookup
	if found.Uid = uid; isID {
		lookUp = user.LookupId
	}
	listed, err := lookUp(name)
	switch {
	case err == nil:
		found.name, found.home = listed.Username, listed.HomeDir
		found.Uid, _ = parseID(listed.Uid)
		found.Gid, _ = parseID(listed.Gid)
		groups, _ := listed.GroupIds() // An image need not have /etc/group.
		for _, text := range groups {
			id, _ := parseID(text)
			found.Groups = append(found.Groups, id)
		}
	case !isID && name != "root":
		return account{}, sandbox.Invalid("user", "%q is not in the sandbox's /etc/passwd", name)
	}
	if group != "" {
		found.Gid, err = findGroup(group)
		found.Groups = []uint32{found.Gid}
		return found, err
	}
	return found, nil
}

func findGroup(name string) (uint32, error) {
	if id, isID := parseID(name); isID || name == "root" {
		return id, nil
	}
	listed, err := user.LookupGroup(name)
	if err != nil {
		return 0, sandbox.Invalid("user", "has the group %q, which is not in the sandbox's /etc/group", name)
	}
	id, _ := parseID(listed.Gid)
	return id, nil
}

// parseID reads a UID or a GID. It takes 31 bits, which leaves out the -1 that system calls read as "no change".
func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, false
	}
	return uint32(id), true
}

func (a account) groups() (ids []int) {
	for _, id := range a.Groups {
		ids = append(ids, int(id))
	}
	return ids
}

// addEnv sets the variables that say who the user is.
func (a account) addEnv(env map[string]string) {
	if env["HOME"] = "/root"; a.Credential != nil {
		env["HOME"] = a.home
	}
	if a.name != "" {
		env["USER"], env["LOGNAME"] = a.name, a.name
	}
}

// own gives the account a command's pipes or terminal, so that the command can open /dev/stdout.
func (a account) own(files []*os.File) (err error) {
	for _, file := range files {
		if a.Credential != nil {
			err = errors.Join(err, file.Chown(int(a.Uid), -1))
		}
	}
	return err
}

// useFiles runs fn with the account's permissions on files, and makes it the owner of the files that fn creates. The
// kernel keeps these IDs for each thread, so they do not apply to goroutines that fn starts.
func (a account) useFiles(fn func() error) error {
	if a.Credential == nil {
		return fn()
	}
	runtime.LockOSThread()
	defer func() {
		// If the thread cannot be made root's again, it stays locked, and ends with this goroutine.
		if errors.Join(unix.Setfsuid(0), unix.Setfsgid(0), unix.Setgroups(nil)) == nil {
			runtime.UnlockOSThread()
		}
	}()
	if err := errors.Join(unix.Setgroups(a.groups()), unix.Setfsgid(int(a.Gid)), unix.Setfsuid(int(a.Uid))); err != nil {
		return err
	}
	if a.privileged {
		if err := regainCapabilities(); err != nil {
			return err
		}
	}
	return fn()
}

// regainCapabilities gives the calling thread back what it lost with root's file UID.
func regainCapabilities() error {
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	const overFiles = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_DAC_READ_SEARCH | 1<<unix.CAP_FOWNER
	sets[0].Effective |= sets[0].Permitted & overFiles
	return unix.Capset(&header, &sets[0])
}

// homeOf returns a user's home folder. The call that it is for refuses a user who does not exist.
func homeOf(user string) string {
	found, _ := findAccount(cmp.Or(user, "0"))
	return cmp.Or(found.home, "/")
}

func callerOf(r *http.Request) (account, error) {
	caller, err := findAccount(r.URL.Query().Get("user"))
	caller.privileged = r.URL.Query().Get("privileged") == "true"
	return caller, err
}

// asCaller serves a file call with the permissions of the user that it names.
func asCaller(serve route) route {
	return func(w http.ResponseWriter, r *http.Request) error {
		caller, err := callerOf(r)
		if err != nil {
			return err
		}
		return caller.useFiles(func() error { return serve(w, r) })
	}
}
