package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

func codeCommand() *cobra.Command {
	var request rouse.CodeRun
	var timeout *int
	var restart bool
	var images string
	cmd := printing("code SANDBOX [CODE]", "Runs Python or JavaScript, and keeps its variables for the next run", func(r run) (err error) {
		if request.Code, err = r.code(); err != nil {
			return err
		} else if timeout != nil {
			request.TimeoutSeconds = new(float64(*timeout))
		}
		if restart {
			if err := r.sandbox().RestartCodeContext(r.ctx, cmp.Or(request.Context, strings.ToLower(request.Language), "python")); err != nil {
				return err
			}
		}
		var execution rouse.CodeExecution
		if !r.json {
			execution.Error, err = r.sandbox().StreamCode(r.ctx, request, os.Stdout, os.Stderr, func(result rouse.CodeResult) error { return showResult(result, images) })
		} else if execution, err = r.sandbox().RunCode(r.ctx, request); err == nil {
			err = r.show(execution)
		}
		if err != nil || execution.Error == nil {
			return err
		} else if !r.json {
			showException(*execution.Error)
		}
		return exitCode(1)
	})
	cmd.Long = "Runs Python or JavaScript, and keeps its variables for the next run. Without CODE it reads standard input.\n" +
		"It exits with 1 after an exception, or with 125 if Rouse fails."
	cmd.Example = "  rouse sandbox code lab 'x = 6'\n  rouse sandbox code lab 'x * 7'\n  rouse sandbox code lab --images . <plot.py"
	cmd.Annotations = map[string]string{passesExit: "yes"}
	cmd.Flags().StringVarP(&request.Language, "language", "l", "", "python (the default) or javascript")
	cmd.Flags().StringVar(&request.Context, "context", "", "the ID of a context, in place of the language's default context")
	cmd.Flags().BoolVar(&restart, "restart", false, "first end the context's code, and clear its variables")
	cmd.Flags().StringVar(&images, "images", "", "save charts and other images in this folder")
	pairsFlag(cmd.Flags(), &request.Env, "env", "e", "an environment variable for this run")
	optional(cmd.Flags(), &timeout, "timeout", "time", parseSeconds, "interrupt it after this long")
	cmd.MarkFlagsMutuallyExclusive("json", "images")
	return cmd
}

// code returns the second argument, or else standard input.
func (r run) code() (string, error) {
	if len(r.args) > 1 && r.args[1] != "-" {
		return r.args[1], nil
	}
	code, err := io.ReadAll(os.Stdin)
	return string(code), err
}

func showException(exception rouse.CodeError) {
	text := strings.TrimSpace(exception.Traceback)
	if summary := exception.Name + ": " + exception.Value; !strings.Contains(text, exception.Value) {
		text += "\n" + summary
	}
	fmt.Fprintln(os.Stderr, plainLines(text))
}

// showResult prints a result's text, or saves its image in folder and prints the file's name.
func showResult(result rouse.CodeResult, folder string) (err error) {
	text, image, ending := result.Text, result.Png, ".png"
	if image == nil && result.Jpeg != nil {
		image, ending = result.Jpeg, ".jpg"
	} else if image == nil && result.Svg != "" {
		image, ending = []byte(result.Svg), ".svg"
	}
	if image != nil && folder == "" {
		warn("an image was not saved; give --images FOLDER")
	} else if image != nil {
		if text, err = saveImage(folder, ending, image); err != nil {
			return err
		}
	}
	_, err = fmt.Println(plainLines(text))
	return err
}

// saveImage writes an image under the first numbered name that is free, and returns its path.
func saveImage(folder, ending string, image []byte) (string, error) {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return "", err
	}
	for number := 1; ; number++ {
		path := filepath.Join(folder, fmt.Sprint("image-", number, ending))
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return "", err
		}
		_, err = file.Write(image)
		return path, errors.Join(err, file.Close())
	}
}
