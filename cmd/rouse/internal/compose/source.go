// Package compose runs the services of a Compose file as sandboxes that share a private network.
//
// Up reads the file, refuses what it cannot honour, finds each image's template, and translates each service to a plan. Only
// then does it make the sandboxes match the plans. It keeps no state of its own: metadata marks a project's sandboxes.
package compose

import (
	"context"
	"errors"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"
)

// Source says where a project is described. What it leaves out is found as Docker Compose finds it.
type Source struct {
	Name                      string
	Files, EnvFiles, Profiles []string
}

func (s Source) options(more ...cli.ProjectOptionsFn) (*cli.ProjectOptions, error) {
	// The working folder's .env may name the Compose file, and that file's folder may have a .env of its own.
	options, err := cli.NewProjectOptions(s.Files, append([]cli.ProjectOptionsFn{
		cli.WithOsEnv, cli.WithEnvFiles(s.EnvFiles...), cli.WithDotEnv, cli.WithConfigFileEnv, cli.WithDefaultConfigPath,
		cli.WithEnvFiles(s.EnvFiles...), cli.WithDotEnv, cli.WithDefaultProfiles(s.Profiles...), cli.WithName(s.Name),
	}, more...)...)
	if err == nil && len(options.ConfigPaths) == 0 {
		err = errors.New("there is no compose.yaml in this folder or above it; name a file with -f")
	}
	return options, err
}

// load reads the project. Its error lists every key that Rouse cannot honour.
func (s Source) load(ctx context.Context) (*types.Project, error) {
	var unknown []loader.UnsupportedAttribute
	note := func(found []loader.UnsupportedAttribute) { unknown = append(unknown, found...) }
	options, err := s.options(cli.WithLoadOptions(loader.WithSupportedAttributes(honouredKeys(), note), loader.WithUnsupportedAttributesCheck(misplacedKeys(), note)))
	if err != nil {
		return nil, err
	}
	project, err := options.LoadProject(ctx)
	if err != nil {
		return nil, err
	} else if len(project.Services) == 0 {
		return nil, errors.New("the file has no service, or each one has a profile; choose one with --profile")
	}
	return project, checkProject(project, unknown)
}

// projectName reads the file only if the name is not given, so that a project can be taken down after its branch has gone.
func (s Source) projectName(ctx context.Context) (string, error) {
	if s.Name != "" {
		_, err := cli.NewProjectOptions(nil, cli.WithName(s.Name))
		return s.Name, err
	}
	options, err := s.options(cli.WithoutEnvironmentResolution, cli.WithoutLabelsResolution)
	if err != nil {
		return "", err
	}
	project, err := options.LoadProject(ctx)
	if err != nil {
		return "", err
	}
	return project.Name, nil
}
