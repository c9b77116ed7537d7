package compose

import (
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// A volume is a folder of its service's own disk, which an upgrade copies to the new disk. A named volume is also noted in the
// sandbox's metadata. So it is kept until `down --volumes`, even if it leaves the file.

// namedVolumes maps each named volume of a sandbox to its folder.
func namedVolumes(info rouse.SandboxInfo) map[string]string {
	folders := map[string]string{}
	for key, folder := range info.Metadata {
		if name, found := strings.CutPrefix(key, volumeMark); found {
			folders[name] = folder
		}
	}
	return folders
}

// checkVolumes refuses mounts that are not a folder of one service.
func checkVolumes(project *types.Project, refused *refusals) {
	for name, volume := range project.Volumes {
		if volume.Driver != "" && volume.Driver != "local" {
			refused.add("volumes."+name+".driver", "must be local, not %q", volume.Driver)
		}
	}
	users := map[string]string{}
	for _, name := range project.ServiceNames() {
		key := keyOf(project.Services[name], "volumes")
		for _, mount := range project.Services[name].Volumes {
			switch err := sandbox.CheckVolume(mount.Target); {
			case mount.Type == types.VolumeTypeBind:
				refused.add(key, "%s is a bind mount, and a sandbox cannot see this machine's files; put them in the image", mount.Target)
			case mount.Type != types.VolumeTypeVolume:
				refused.add(key, "%s has the type %s, and only volume is possible", mount.Target, mount.Type)
			case err != nil:
				refused.add(key, "%v", err)
			case users[mount.Source] != "":
				refused.add(key, "%s is also mounted by %s, and a volume is one folder of one sandbox", mount.Source, users[mount.Source])
			case mount.Source != "":
				users[mount.Source] = name
			}
		}
	}
}

// checkVolumesStay refuses a file that expects data to be in another place than it is.
func checkVolumesStay(service types.ServiceConfig, existing stack, refused *refusals) {
	for _, info := range existing.sandboxes {
		owner := info.Metadata[serviceMark]
		for name, folder := range namedVolumes(info) {
			for _, mount := range service.Volumes {
				if isSamePlace := owner == service.Name && folder == mount.Target; isSamePlace != (name == mount.Source) {
					refused.add(keyOf(service, "volumes"), "the volume %s is at %s in %s, and cannot be moved or replaced; `rouse sandbox delete %[3]s` deletes it", name, folder, info.Name)
				}
			}
		}
	}
}
