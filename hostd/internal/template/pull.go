package template

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Pull drafts a template from an image in one of the allowed registries.
func (s *Store) Pull(ctx context.Context, reference string, allowed []string, login hostapi.Login, progress func(sandbox.Progress)) (*Draft, error) {
	ref, err := name.ParseReference(strings.TrimSpace(reference))
	if err != nil {
		return nil, sandbox.Invalid("image", "must be a reference such as REGISTRY/NAME:TAG, not %.200q", reference)
	}
	registry := ref.Context().RegistryStr()
	if !slices.ContainsFunc(allowed, func(host string) bool {
		other, err := name.NewRegistry(strings.ToLower(host))
		return err == nil && strings.EqualFold(other.RegistryStr(), registry)
	}) {
		return nil, sandbox.Errorf(sandbox.CodeForbidden, "the operator has not allowed the registry %.200s; the flag is --registry", registry)
	}
	meter := &meter{report: progress}
	image, err := remote.Image(ref, remote.WithContext(ctx), remote.WithPlatform(platform), remote.WithTransport(meter), logIn(login))
	var manifest *v1.Manifest
	if err == nil {
		manifest, err = image.Manifest()
	}
	if err == nil {
		_, err = image.ConfigFile()
	}
	if refusal, ok := errors.AsType[*transport.Error](err); ok && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden) {
		// The registry's own text is left out, because it may repeat what was sent.
		return nil, sandbox.Invalid("image", "could not be fetched: the registry answered %d; check the image's name, and give credentials that may read it", refusal.StatusCode)
	} else if err != nil {
		return nil, sandbox.Invalid("image", "could not be fetched: %.500v", err)
	}
	for _, layer := range manifest.Layers {
		if len(layer.URLs) > 0 {
			return nil, sandbox.Invalid("image", "has a layer that is kept outside its registry")
		}
		meter.Total += layer.Size
	}
	return s.fromImage(image)
}

// logIn chooses a pull's credentials. A tenant never gets the operator's, which would open every image that those can read.
func logIn(login hostapi.Login) remote.Option {
	switch {
	case login.Credentials != nil:
		return remote.WithAuth(&authn.Basic{Username: login.Credentials.Username, Password: login.Credentials.Password})
	case login.AsOperator:
		return remote.WithAuthFromKeychain(authn.DefaultKeychain)
	}
	return remote.WithAuth(authn.Anonymous)
}

// meter counts the bytes of layers, which are fetched one at a time once Total is set.
type meter struct {
	sandbox.Progress
	report func(sandbox.Progress)
}

func (m *meter) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := remote.DefaultTransport.RoundTrip(req)
	if err == nil && m.Total > 0 && resp.StatusCode == http.StatusOK {
		resp.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(resp.Body, m), resp.Body}
	}
	return resp, err
}

func (m *meter) Write(data []byte) (int, error) {
	m.Done = min(m.Done+int64(len(data)), m.Total)
	m.report(m.Progress)
	return len(data), nil
}
