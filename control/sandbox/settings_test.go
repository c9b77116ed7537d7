package sandbox

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/setting"
)

func TestEverySettingIsWhollyDeclaredAndInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/sleep.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range setting.All[ClockChange]() {
		if s.Doc == "" || !s.Stored(Clocks{}).IsValid() {
			t.Fatalf("%s needs a doc tag, and a stored field of the same name", s.Name)
		}
		if !strings.Contains(string(manual), "`"+s.Name+"`") {
			t.Errorf("docs/sleep.md does not have %s", s.Name)
		}
		if s.IsFeature && s.Initial != "" {
			t.Errorf("%s must start as zero, which is what the sandboxes of earlier releases have", s.Name)
		}
	}
	clocks, err := Clocks{}.With(setting.Initial[ClockChange](), time.Now())
	if err != nil || clocks.IdleTimeoutSeconds != DefaultIdleSeconds {
		t.Errorf("the initial values are %+v: %v", clocks, err)
	}
	_, atLimit := clocks.With(ClockChange{TTLSeconds: new(int64(MaxClockSeconds))}, time.Now())
	if _, over := clocks.With(ClockChange{TTLSeconds: new(int64(MaxClockSeconds + 1))}, time.Now()); atLimit != nil || over == nil {
		t.Errorf("at MaxClockSeconds: %v; over it: %v", atLimit, over)
	}
}
