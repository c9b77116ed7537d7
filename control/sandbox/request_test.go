package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestListFromAGuestIsBounded(t *testing.T) {
	var list List[Process]
	for count, fits := range map[int]bool{MaxList: true, MaxList + 1: false} {
		if err := json.Unmarshal([]byte("["+strings.Repeat("{},", count-1)+"{}]"), &list); (err == nil) != fits || len(list) != MaxList {
			t.Fatalf("%d elements gave %d, %v", count, len(list), err)
		}
	}
}

func specOf(body string) (Spec, error) {
	var request Request
	if err := json.Unmarshal([]byte(body), &request); err != nil {
		return Spec{}, err
	}
	return request.Spec(time.Unix(1000, 0))
}

func list(n int, form string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(form, i+1)
	}
	return strings.Join(items, ",")
}

func TestLimitsAreExact(t *testing.T) {
	for _, c := range []struct{ field, atLimit, over string }{
		{"metadata", `{` + list(64, `"%d":""`) + `}`, `{` + list(65, `"%d":""`) + `}`},
		{"metadata", `{"k":"` + strings.Repeat("v", 1023) + `"}`, `{"k":"` + strings.Repeat("v", 1024) + `"}`},
		{"ports", `[` + list(64, `{"port":%d}`) + `]`, `[` + list(65, `{"port":%d}`) + `]`},
		{"ports", `[{"port":1},{"port":2}]`, `[{"port":1},{"port":1}]`},
		{"services", `[` + list(32, `{"name":"%d","cmd":"x"}`) + `]`, `[` + list(33, `{"name":"%d","cmd":"x"}`) + `]`},
		{"services", `[{"name":"a","cmd":"x"}]`, `[{"name":"a","cmd":"x"},{"name":"A","cmd":"y"}]`},
		{"name", `"` + strings.Repeat("n", 63) + `"`, `"` + strings.Repeat("n", 64) + `"`},
		{"name", `"a.b_c-D"`, `"a b"`},
		{"name", `"a-"`, `"-a"`},
		{"name", `"0b2c3d4e0000"`, `"0B2C3D4E-0000-4000-8000-000000000000"`},
		{"memory_mb", `128`, `127`},
		{"cpu", `0.1`, `0`},
		{"idle_timeout_seconds", `0`, `-1`},
		{"deadline_seconds", `315360000`, `9223372036854775807`},
	} {
		if _, err := specOf(fmt.Sprintf(`{%q:%s}`, c.field, c.atLimit)); err != nil {
			t.Errorf("%s %.40s: %v", c.field, c.atLimit, err)
		}
		if _, err := specOf(fmt.Sprintf(`{%q:%s}`, c.field, c.over)); !Is(err, CodeInvalid) || !strings.HasPrefix(err.Error(), c.field) {
			t.Errorf("%s %.40s: got %v, want a refusal that names the field", c.field, c.over, err)
		}
	}
}

func TestChangeLeavesTheOriginalAlone(t *testing.T) {
	const body = `{"ports":[{"port":1},{"port":2}],"services":[{"name":"a","cmd":"x"}]}`
	spec, _ := specOf(body)
	changed, err := spec.With(Change{PutPort: &Port{1, PortSettings{Visibility: Public}}, RemoveService: "A"}, time.Now())
	if err != nil || !changed.IsPublic(1) || changed.IsPublic(2) || len(changed.Services) != 0 {
		t.Errorf("got %+v, %v", changed, err)
	}
	if again, _ := specOf(body); !reflect.DeepEqual(spec, again) {
		t.Errorf("the original became %+v", spec)
	}
}

func TestProblemsShowNoCause(t *testing.T) {
	cause := errors.New("a private path")
	for err, status := range map[error]int{
		cause: http.StatusInternalServerError,
		fmt.Errorf("wrapped: %w", Errorf(CodeWaking, "waking").Because(cause)): http.StatusServiceUnavailable,
		Errorf("MADE_UP_BY_A_GUEST", "a private path"):                         http.StatusInternalServerError,
	} {
		if p := ProblemFor(err, "id"); p.Status != status || strings.Contains(p.Detail, "private") {
			t.Errorf("%v gave %+v", err, p)
		}
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(`{"name":"a","ports":[{"port":80,"visibility":"Public"}],"idle_action":"STOP","deadline_seconds":5}`)
	f.Fuzz(func(t *testing.T, body string) {
		spec, err := specOf(body)
		if err != nil {
			return
		}
		if _, err := Running.After(spec.IdleAction); err != nil || spec.IdleAction == Delete || spec.IsPublic(AgentPort) || spec.TTLSeconds < 1 {
			t.Errorf("accepted %+v", spec)
		}
	})
}
