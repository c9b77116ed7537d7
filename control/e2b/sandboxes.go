package e2b

import (
	"cmp"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

func describe(c *call) error {
	record, err := c.sandbox().Live(c.ctx)
	return c.answer(http.StatusOK, viewDetail(&record), err)
}

func kill(c *call) error {
	_, err := c.sandbox().Live(c.ctx) // Deleting twice is no error to Rouse, and the SDKs tell their caller which it was.
	if err == nil {
		err = c.sandbox().Delete(c.ctx)
	}
	return c.done(err)
}

// liveWith reads the request's body, and returns the record of the sandbox that the request names.
func (c *call) liveWith(body any) (sandbox.Record, error) {
	if err := c.read(body); err != nil {
		return sandbox.Record{}, err
	}
	return c.sandbox().Live(c.ctx)
}

// connect resumes a sandbox, and never shortens its run. So a sandbox that has no run limit gets none.
func connect(c *call) error {
	var in struct {
		Timeout            *int64
		Memory             *bool
		CPUCount, MemoryMB int
	}
	record, err := c.liveWith(&in)
	limit, limitErr := runLimit(in.Timeout)
	if err = cmp.Or(err, limitErr); err != nil {
		return err
	} else if in.CPUCount != 0 && in.CPUCount != coresOf(record.CPU) || in.MemoryMB != 0 && in.MemoryMB != record.MemoryMB {
		return notServed("a resume cannot change a sandbox's size; use Rouse's own upgrade")
	}
	var change sandbox.Change
	if record.RunLimitSeconds > 0 && time.Until(endOf(&record)) < time.Duration(*limit)*time.Second {
		change.Clocks.RunLimitSeconds = limit
	}
	status := http.StatusOK
	if record.State != sandbox.Running {
		if status = http.StatusCreated; isFalse(in.Memory) {
			_, err = c.sandbox().Stop(c.ctx, true)
		}
	}
	if err == nil {
		record, err = c.sandbox().Resume(c.ctx, change, false)
	}
	if err != nil {
		return err
	}
	return c.answer(status, c.viewHandle(&record), nil)
}

func setTimeout(c *call) (err error) {
	var in struct{ Timeout *int64 }
	var change sandbox.Change
	if err = c.read(&in); err == nil {
		change.Clocks.RunLimitSeconds, err = runLimit(in.Timeout)
	}
	if err == nil {
		_, err = c.sandbox().Change(c.ctx, change)
	}
	return c.done(err)
}

func pause(c *call) error {
	var in struct{ Memory *bool }
	record, err := c.liveWith(&in)
	switch {
	case err != nil:
	case !record.State.HasMachine():
		err = refusal{status: http.StatusConflict, message: "the sandbox is already paused"}
	case isFalse(in.Memory):
		_, err = c.sandbox().Stop(c.ctx, false)
	default:
		_, err = c.sandbox().Act(c.ctx, sandbox.Hibernate)
	}
	return c.done(err)
}

func setRetention(c *call) error {
	var in struct{ PausedRetentionSeconds int64 }
	var change sandbox.Change
	record, err := c.liveWith(&in)
	if retain(&change.Clocks, record.Persistent, in.PausedRetentionSeconds); err == nil {
		_, err = c.sandbox().Change(c.ctx, change)
	}
	return c.done(err)
}

// number reads a parameter of the query.
func (c *call) number(name string, otherwise, least, most int64) (int64, error) {
	text := c.r.URL.Query().Get(name)
	if text == "" {
		return otherwise, nil
	}
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil || number < least || number > most {
		return 0, sandbox.Invalid(name, "must be a whole number between %d and %d, not %.40q", least, most, text)
	}
	return number, nil
}

// sampleSeconds is the time that a sample stands for, so that a range which ends at the caller's "now" has one.
const sampleSeconds = 5

// metrics answers with one sample, taken now. Rouse keeps no history of them.
func metrics(c *call) error {
	start, startErr := c.number("start", 0, 0, math.MaxInt64)
	end, endErr := c.number("end", math.MaxInt64, 0, math.MaxInt64)
	if err := cmp.Or(startErr, endErr); err != nil {
		return err
	}
	load, err := c.sandbox().Load(c.ctx)
	now, samples := time.Now().UTC(), []object{}
	if load != nil && start <= now.Unix() && now.Unix()-sampleSeconds <= end {
		samples = append(samples, object{
			"timestamp": now, "timestampUnix": now.Unix(), "cpuCount": coresOf(load.Cores), "cpuUsedPct": 100 * load.CoresUsed / load.Cores,
			"memUsed": load.MemoryUsedBytes, "memTotal": load.MemoryBytes, "memCache": 0, "diskUsed": load.DiskUsedBytes, "diskTotal": load.DiskBytes,
		})
	}
	return c.answer(http.StatusOK, samples, err)
}

func health(c *call) error {
	state, err := c.session.State(c.ctx, c.id.String())
	if err == nil && state != sandbox.Running {
		return gone
	}
	return c.done(err)
}
