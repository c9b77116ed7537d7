package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/rouse-proxy/rouse/internal/rig"
)

const registryPassword = "s3cret-for-the-registry"

// privateRegistry serves images on loopback to the user "team". It reads layers as they are asked for, so they can be large files.
type privateRegistry struct {
	t    *testing.T
	host string
	// objects are the manifests and blobs, by tag and by digest.
	objects sync.Map
}

type registryObject struct {
	kind    types.MediaType
	content *io.SectionReader
}

func startRegistry(t *testing.T) *privateRegistry {
	r := &privateRegistry{t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		found, ok := r.objects.Load(path.Base(req.URL.Path))
		if user, password, _ := req.BasicAuth(); user != "team" || password != registryPassword {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, "refused the password "+password, http.StatusUnauthorized)
		} else if object, _ := found.(registryObject); ok {
			w.Header().Set("Content-Type", string(object.kind))
			http.ServeContent(w, req, "", time.Time{}, io.NewSectionReader(object.content, 0, object.content.Size()))
		} else if req.URL.Path != "/v2/" {
			http.NotFound(w, req)
		}
	}))
	t.Cleanup(server.Close)
	r.host = strings.TrimPrefix(server.URL, "http://")
	return r
}

func (r *privateRegistry) put(kind types.MediaType, content *io.SectionReader) v1.Descriptor {
	digest, size, err := v1.SHA256(content)
	rig.Must(r.t, err)
	r.objects.Store(digest.String(), registryObject{kind, content})
	return v1.Descriptor{MediaType: kind, Digest: digest, Size: size}
}

func (r *privateRegistry) putBytes(kind types.MediaType, data []byte) v1.Descriptor {
	return r.put(kind, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
}

func (r *privateRegistry) putJSON(kind types.MediaType, value any) v1.Descriptor {
	data, err := json.Marshal(value)
	rig.Must(r.t, err)
	return r.putBytes(kind, data)
}

// publish returns the reference of an index for two platforms, in which this machine's image has the layers.
func (r *privateRegistry) publish(tag string, config v1.Config, layers ...v1.Descriptor) string {
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}
	for _, architecture := range []string{"s390x", runtime.GOARCH} {
		file := v1.ConfigFile{Architecture: architecture, OS: "linux", Config: config, RootFS: v1.RootFS{Type: "layers"}}
		for _, layer := range layers {
			file.RootFS.DiffIDs = append(file.RootFS.DiffIDs, layer.Digest)
		}
		image := r.putJSON(types.OCIManifestSchema1, v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: r.putJSON(types.OCIConfigJSON, file), Layers: layers})
		image.Platform = &v1.Platform{OS: "linux", Architecture: architecture}
		index.Manifests = append(index.Manifests, image)
	}
	object, _ := r.objects.Load(r.putJSON(types.OCIImageIndex, index).Digest.String())
	r.objects.Store(tag, object)
	return r.host + "/team/app:" + tag
}

func pullWith(c *rig.Client, name, image, password string, header ...string) rig.Reply {
	return c.API("POST", "/v1/templates", fmt.Sprintf(`{"name": %q, "image": %q, "credentials": {"username": "team", "password": %q}}`, name, image, password), header...)
}

func TestPrivateRegistry(t *testing.T) {
	t.Parallel()
	registry, docker := startRegistry(t), t.TempDir()
	image := registry.publish("1", v1.Config{}, registry.putBytes(types.OCIUncompressedLayer, rootfsWith(t)))
	configure := func(config string) {
		rig.Must(t, os.WriteFile(filepath.Join(docker, "config.json"), []byte(config), 0o600))
	}
	configure("{}")
	up := rig.StartUp(t, "--registry", registry.host)
	up.Stop()
	up.Env = []string{"DOCKER_CONFIG=" + docker, "PATH=" + docker + ":" + os.Getenv("PATH")}
	up.Start()
	tenant, _ := up.NewWorkspace("tenant")
	anonymously := `{"name": "app", "image": "` + image + `"}`
	up.API("POST", "/v1/templates", anonymously).WantProblem(422, "INVALID_REQUEST", "answered 401", "credentials")

	wrong := pullWith(tenant, "app", image, "wrong-"+registryPassword).WantProblem(422, "INVALID_REQUEST", "answered 401")
	pullWith(tenant, "app", image, registryPassword, "Idempotency-Key", "one").Want(201)
	tenant.API("POST", "/v1/templates", anonymously).Want(422)
	c := cli{Up: up, t: t, dir: t.TempDir(), env: []string{"ROUSE_URL=http://" + up.Address}, stdin: registryPassword + "\r\n"}
	c.prints("Added typed", "template add typed --username team", image)
	equal(t, "the password is in an answer or a log", strings.Contains(wrong.Body+up.Output(), registryPassword), false)
	equal(t, "the files that have the password", rig.Run(t, "sh", "-c", `grep -rl "$0" "$1" || true`, registryPassword, up.Dir), "")

	helper := "#!/bin/sh\necho '{\"Username\": \"team\", \"Secret\": \"" + registryPassword + "\"}'\n"
	rig.Must(t, os.WriteFile(filepath.Join(docker, "docker-credential-test"), []byte(helper), 0o700))
	for _, config := range []string{
		fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, registry.host, base64.StdEncoding.EncodeToString([]byte("team:"+registryPassword))),
		fmt.Sprintf(`{"credHelpers": {%q: "test"}}`, registry.host),
	} {
		configure(config)
		up.API("POST", "/v1/templates", anonymously).Want(201)
		tenant.API("POST", "/v1/templates", anonymously).WantProblem(422, "INVALID_REQUEST", "answered 401")
	}
}
