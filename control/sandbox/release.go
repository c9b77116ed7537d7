package sandbox

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// KeptReleases is how many deploys can be rolled back.
const KeptReleases = 5

// The variables that Rouse gives an app: the number of its release, and the URL of its port that has a subdomain.
const (
	ReleaseEnv = "ROUSE_RELEASE"
	AppURLEnv  = "ROUSE_APP_URL"
)

const maxVolumes, maxReadySeconds = 32, 60 * 60

// Upload is the files of a release that has yet to be deployed.
type Upload struct {
	ID    string `json:"id"`
	Files int    `json:"files"`
}

// Deploy asks for a service to be switched to a new release.
type Deploy struct {
	Upload      string            `json:"upload,omitempty" doc:"The ID of the uploaded files. Without it only the service changes."`
	Service     Service           `json:"service" doc:"It is added, or replaces the service of the same name."`
	Port        int               `json:"port,omitempty" doc:"The port that the service must answer on. Its requests are held during the switch."`
	WaitSeconds int               `json:"wait_seconds,omitempty" maximum:"3600" doc:"How long the service has to get ready. Default: 60, or less if that saves held requests."`
	Metadata    map[string]string `json:"metadata,omitempty" doc:"Labels for the release, which are also added to the sandbox's metadata."`
	Force       bool              `json:"force,omitempty" doc:"Replace files that both the build and the app have changed."`
}

// Check refuses a deploy that no host could make.
func (d *Deploy) Check() error {
	var err error
	if d.Port != 0 {
		err = CheckPort("port", d.Port)
	}
	return cmp.Or(err, checkOptionalName("upload", d.Upload), new(Spec).putService("service.", d.Service), CheckReadyWait(d.WaitSeconds), checkMetadata(d.Metadata))
}

// CheckReadyWait refuses a wait_seconds that is out of range.
func CheckReadyWait(seconds int) error {
	if seconds < 0 || seconds > maxReadySeconds {
		return Invalid("wait_seconds", "must be between 1 and %d, not %d", maxReadySeconds, seconds)
	}
	return nil
}

// Release is a deploy that succeeded.
type Release struct {
	Number    int               `json:"number"`
	CreatedAt time.Time         `json:"created_at"`
	Service   string            `json:"service"`
	Port      int               `json:"port,omitempty"`
	Metadata  map[string]string `json:"metadata,omitempty"`
	ReadyMS   int64             `json:"ready_ms" doc:"How long its service took to get ready."`
}

// WithMetadata returns s with labels added to its metadata.
func (s Spec) WithMetadata(labels map[string]string) (Spec, error) {
	if len(labels) > 0 {
		s.Metadata = MergeEnv(s.Metadata, labels)
	}
	return s, checkMetadata(s.Metadata)
}

// Upgrade asks for a sandbox's template or size to be changed. What it leaves out stays as it is.
type Upgrade struct {
	Template    string            `json:"template,omitempty" doc:"If it is not the template that the sandbox has, the sandbox gets a new disk, and only its volumes are copied."`
	CPU         *float64          `json:"cpu,omitempty"`
	MemoryMB    *int              `json:"memory_mb,omitempty"`
	DiskGB      *int              `json:"disk_gb,omitempty" enum:"10,20,40"`
	Volumes     []string          `json:"volumes,omitzero" doc:"The folders to keep, now and at later upgrades. An empty list keeps none."`
	Env         map[string]string `json:"env,omitempty" doc:"Variables to add to the sandbox's environment."`
	Services    []Service         `json:"services,omitempty" doc:"Services to add or replace along with the upgrade."`
	WaitSeconds int               `json:"wait_seconds,omitempty" maximum:"3600" doc:"How long the services have to get ready. Default: 60, or less if that saves held requests."`
}

// Over checks the upgrade, and returns spec with its size, volumes and services.
func (u Upgrade) Over(spec Spec) (_ Spec, err error) {
	spec.CPU, spec.MemoryMB = valueOr(u.CPU, spec.CPU), valueOr(u.MemoryMB, spec.MemoryMB)
	if spec, err = spec.With(Change{DiskGB: u.DiskGB}, time.Now()); err == nil && u.Volumes != nil {
		spec.Volumes, err = cleanVolumes(u.Volumes)
	}
	for i, service := range u.Services {
		err = cmp.Or(err, spec.putService(fmt.Sprintf("services[%d].", i), service))
		if err == nil && slices.ContainsFunc(u.Services[:i], func(other Service) bool { return strings.EqualFold(other.Name, service.Name) }) {
			err = Invalid("services", "lists %q twice", service.Name)
		}
	}
	return spec, cmp.Or(err, checkEnv("env", u.Env), CheckReadyWait(u.WaitSeconds))
}

// cleanVolumes returns the folders sorted, without those that are inside another.
func cleanVolumes(given []string) (volumes []string, _ error) {
	if len(given) > maxVolumes {
		return nil, Invalid("volumes", "is limited to %d folders", maxVolumes)
	}
	for _, volume := range given {
		if err := CheckVolume(volume); err != nil {
			return nil, err
		}
		volumes = append(volumes, path.Clean(volume))
	}
	return OutermostFolders(volumes), nil
}

// CheckVolume refuses a folder that cannot be copied to a new disk.
func CheckVolume(folder string) error {
	top, _, _ := strings.Cut(strings.TrimPrefix(path.Clean(folder), "/"), "/")
	if !path.IsAbs(folder) || slices.Contains([]string{"", "proc", "sys", "dev"}, top) {
		return Invalid("volumes", "must be folders such as /data, not %.80q", folder)
	}
	return checkText("volumes", folder, maxPathBytes)
}

// OutermostFolders returns clean paths sorted, without those that repeat another or are inside it.
func OutermostFolders(folders []string) (outermost []string) {
	for _, folder := range slices.Sorted(slices.Values(folders)) {
		if !slices.ContainsFunc(outermost, func(outer string) bool { return strings.HasPrefix(folder+"/", outer+"/") }) {
			outermost = append(outermost, folder)
		}
	}
	return outermost
}
