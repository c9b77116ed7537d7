package cli

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/progress"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

const templateUsage = "template list | add [--shared] <name> <image, archive, folder or -> | remove <name>"

// templateCommand is not built by command, whose usage lines, error texts and exit codes differ from those that `rouse template` was released with.
func templateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: templateUsage, Short: "Lists, adds and removes templates"}
	cmd.Long = `Manages the templates of the Rouse in ROUSE_URL and ROUSE_API_KEY, or else of the
one on this machine.

A source is an image reference, a "docker save" archive, an OCI layout as a
folder or an archive, or a tar file of a root filesystem.`
	shared := cmd.Flags().Bool("shared", false, "add the template for all workspaces; needs an operator's key")
	username := cmd.Flags().String("username", "", "log in to the image's registry as this user, with the password from standard input")
	asJSON := jsonFlag(cmd)
	cmd.Run = func(cmd *cobra.Command, args []string) {
		if err := runTemplate(args, *shared, *asJSON, *username); err != nil {
			text := strings.TrimPrefix(err.Error(), rouse.ErrDisconnected.Error()+": ")
			if _, unreached := errors.AsType[*url.Error](err); unreached {
				text = "start Rouse, or set ROUSE_URL: " + text
			}
			fail(cmd, errors.New(text))
		}
	}
	return cmd
}

func runTemplate(args []string, shared, asJSON bool, username string) error {
	if len(args) == 0 || len(args) != map[string]int{"list": 1, "add": 3, "remove": 2}[args[0]] {
		return errors.New("usage: rouse " + templateUsage)
	}
	client, err := connect(rouse.Config{RetryFor: -1, OnWarning: warn})
	if err != nil {
		return err
	}
	r := run{ctx: context.Background(), client: client, json: asJSON}
	switch args[0] {
	case "list":
		return table(r, client.Templates(r.ctx), "NAME WORKSPACE ID", func(t rouse.Template) []string {
			return []string{t.Name, cmp.Or(t.Workspace, "(shared)"), t.ID}
		})
	case "remove":
		return client.RemoveTemplate(r.ctx, args[1])
	}
	added, err := r.addTemplate(args[1], args[2], shared, username)
	if err != nil {
		return err
	}
	return r.sayAdded(added)
}

func (r run) sayAdded(added rouse.Template) error {
	for _, dropped := range added.Dropped {
		warn("the template leaves out " + dropped)
	}
	return r.say(added, "Added %s (%s)", added.Name, added.ID)
}

// addTemplate adds a template from source, which it treats as an image reference only if no such file exists and it
// does not look like a file's name.
func (r run) addTemplate(name, source string, shared bool, username string) (rouse.Template, error) {
	bar := progress.New("unpacking")
	defer bar.End()
	var archive io.Reader = os.Stdin
	switch info, err := os.Stat(source); {
	case username != "" && (source == "-" || err == nil):
		return rouse.Template{}, errors.New("--username is for an image in a registry, not for an archive")
	case source == "-":
	case err != nil && (strings.ContainsAny(source[:min(1, len(source))], "./") || strings.Contains(source, ".tar") || strings.HasSuffix(source, ".tgz")):
		return rouse.Template{}, err
	case err != nil:
		credentials, err := readCredentials(username)
		if err != nil {
			return rouse.Template{}, err
		}
		return r.client.PullTemplate(r.ctx, rouse.PullRequest{Name: name, Image: source, Shared: &shared, Credentials: credentials}, bar.Set)
	case info.IsDir():
		reader, writer := io.Pipe()
		defer reader.Close()
		go func() {
			folder := tar.NewWriter(writer)
			writer.CloseWithError(errors.Join(folder.AddFS(os.DirFS(source)), folder.Close()))
		}()
		archive = reader
	default:
		file, err := os.Open(source)
		if err != nil {
			return rouse.Template{}, err
		}
		defer file.Close()
		archive = file
		bar.Expect(info.Size())
	}
	return r.client.UploadTemplate(r.ctx, name, io.TeeReader(archive, bar), shared)
}

// readCredentials returns nil without a username. It reads the password from standard input, where other users cannot see it.
func readCredentials(username string) (*rouse.Credentials, error) {
	if username == "" {
		return nil, nil
	}
	var password []byte
	var err error
	if input := int(os.Stdin.Fd()); term.IsTerminal(input) {
		fmt.Fprint(os.Stderr, "Password: ")
		password, err = term.ReadPassword(input)
		fmt.Fprintln(os.Stderr)
	} else {
		password, err = io.ReadAll(os.Stdin)
	}
	return &rouse.Credentials{Username: username, Password: strings.TrimSpace(strings.TrimPrefix(string(password), "\ufeff"))}, err
}
