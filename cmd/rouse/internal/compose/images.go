package compose

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/progress"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// templateName returns the name of an image's template: NAME for NAME, and NAME-TAG for NAME:TAG. A reference that does not
// fit in a name ends in a hash, so that two registries' images of the same name stay apart.
func templateName(image string) string {
	image = strings.TrimSuffix(image, ":latest")
	name := strings.Replace(image, ":", "-", 1)
	if sandbox.CheckName("", name) == nil && name == strings.ToLower(name) {
		return name
	}
	last, _, _ := strings.Cut(path.Base(image), "@")
	return fmt.Sprintf("%.46s.%.8x", strings.ToLower(strings.Replace(last, ":", "-", 1)), sha256.Sum256([]byte(image)))
}

// findTemplates maps each image of a project to its template, and pulls those that have to be.
func findTemplates(ctx context.Context, client *rouse.Client, project *types.Project, log Log) (map[string]sandbox.Template, error) {
	templates, pulled := map[string]sandbox.Template{}, map[string]bool{}
	for _, name := range project.ServiceNames() {
		service := project.Services[name]
		template, err := client.Template(ctx, templateName(service.Image))
		isMissing := errors.Is(err, rouse.ErrNotFound)
		if service.PullPolicy == types.PullPolicyAlways && !pulled[service.Image] || isMissing && service.PullPolicy != types.PullPolicyNever {
			template, err = pull(ctx, client, service.Image, log)
			pulled[service.Image] = true
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w\nTo add the image from an archive or with a login: rouse template add %s SOURCE", keyOf(service, "image"), err, templateName(service.Image))
		}
		templates[service.Image] = recast[sandbox.Template](template)
	}
	return templates, nil
}

func pull(ctx context.Context, client *rouse.Client, image string, log Log) (rouse.Template, error) {
	log.Step("Pulling " + image)
	bar := progress.New("unpacking")
	template, err := client.PullTemplate(ctx, rouse.PullRequest{Name: templateName(image), Image: image}, bar.Set)
	bar.End()
	for _, dropped := range template.Dropped {
		log.Warn(fmt.Sprintf("the template %s leaves out %s", template.Name, dropped))
	}
	return template, err
}
