package sandbox

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestBadDeployNamesItsField(t *testing.T) {
	for body, field := range map[string]string{
		`{"port":65535,"wait_seconds":3600,"upload":"A7"}`: "", `{"port":1021}`: "port", `{"port":-1}`: "port", `{"upload":"../a"}`: "upload",
		`{"wait_seconds":3601}`: "wait_seconds", `{"wait_seconds":-1}`: "wait_seconds", `{"service":{"cmd":""}}`: "service.cmd", `{"metadata":{"a=b":""}}`: "metadata",
	} {
		deploy := Deploy{Service: Service{Name: "web", Cmd: "serve"}}
		if err := json.Unmarshal([]byte(body), &deploy); err != nil {
			t.Fatal(err)
		}
		if err := deploy.Check(); (err == nil) != (field == "") || err != nil && !strings.HasPrefix(err.Error(), field) {
			t.Errorf("%s: got %v", body, err)
		}
	}
}

const upgradable = `{"disk_gb":20,"volumes":["/data"],"services":[{"name":"web","cmd":"old"}]}`

func upgraded(t *testing.T, body string) (Spec, error) {
	var upgrade Upgrade
	if err := json.Unmarshal([]byte(body), &upgrade); err != nil {
		t.Fatal(err)
	}
	spec, _ := specOf(upgradable)
	next, err := upgrade.Over(spec)
	if again, _ := specOf(upgradable); !reflect.DeepEqual(spec, again) {
		t.Errorf("%s changed the original to %+v", body, spec)
	}
	return next, err
}

func TestUpgradeChangesOnlyWhatItNames(t *testing.T) {
	spec, err := upgraded(t, `{"memory_mb":1024,"services":[{"name":"WEB","cmd":"new"}]}`)
	if err != nil || spec.MemoryMB != 1024 || spec.CPU != 1 || spec.DiskGB != 20 || len(spec.Volumes) != 1 || len(spec.Services) != 1 || spec.Services[0].Cmd != "new" {
		t.Errorf("got %+v, %v", spec, err)
	}
}

func TestVolumesAreCleanAndOutermost(t *testing.T) {
	for given, want := range map[string][]string{
		`[]`: nil, `["/b/","/a//x/..","/b"]`: {"/a", "/b"}, `["/a/b","/a-b","/a","/a b/c"]`: {"/a", "/a b/c", "/a-b"}, `["/devices"]`: {"/devices"},
	} {
		if spec, err := upgraded(t, `{"volumes":`+given+`}`); err != nil || !slices.Equal(spec.Volumes, want) {
			t.Errorf("%s: got %q, %v", given, spec.Volumes, err)
		}
	}
}

func TestBadUpgradeSaysWhatIsWrong(t *testing.T) {
	for mention, fields := range map[string][]string{
		"volumes": {
			`"volumes":["data"]`, `"volumes":[""]`, `"volumes":["/"]`, `"volumes":["/a/.."]`, `"volumes":["//proc"]`, `"volumes":["/a/../dev/shm"]`,
			`"volumes":["/a\u0000"]`, `"volumes":[` + list(33, `"/%d"`) + `]`,
		},
		"cpu": {`"cpu":0`}, "memory_mb": {`"memory_mb":64`}, "shrink": {`"disk_gb":10`}, "env": {`"env":{"":""}`}, "wait_seconds": {`"wait_seconds":3601`},
		"services[0].cmd": {`"services":[{"name":"a"}]`}, "twice": {`"services":[{"name":"a","cmd":"x"},{"name":"A","cmd":"y"}]`},
	} {
		for _, field := range fields {
			if _, err := upgraded(t, "{"+field+"}"); err == nil || !strings.Contains(err.Error(), mention) {
				t.Errorf("%.80s: got %v", field, err)
			}
		}
	}
}
