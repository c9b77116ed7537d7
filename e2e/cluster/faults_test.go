package cluster

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

// trial is a cluster under continuous writes.
type trial struct {
	*cluster
	*checker
	random *rand.Rand
	// app is what each fault's own sandboxes are copied from.
	app     *rig.Sandbox
	steady  []*writer
	victims []*writer
}

func startTrial(t *testing.T, hostProgram string) *trial {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("ROUSE_TEST_SEED"), "1"), 10, 64)
	rig.Must(t, err)
	t.Logf("ROUSE_TEST_SEED=%d", seed)
	c := start(t, hostProgram)
	r := &trial{cluster: c, checker: &checker{c: c}, random: rand.New(rand.NewPCG(seed, 0)), app: c.CreateApp(`"memory_mb": 128`)}
	c.replicate(r.app, "hibernate")
	return r
}

// victim returns a running sandbox that never sleeps by itself, on the same host as all the others of this fault.
func (r *trial) victim() *writer {
	w := r.watch(r.beside(r.app))
	r.victims = append(r.victims, w)
	return w
}

func TestNothingIsLostUnderFaults(t *testing.T) {
	type fault struct {
		name   string
		inject func(*trial)
	}
	faults := []fault{
		{"kill -9 of an edge", (*trial).killEdge}, {"kill -9 of a host daemon in each transition", (*trial).killHostInEachTransition},
		{"Redis stopped", (*trial).stopRedis}, {"Redis emptied", (*trial).emptyRedis}, {"a Sentinel failover", func(r *trial) { r.redis.failOver() }},
		{"a partition, with a damaged replica", (*trial).partition}, {"a host lost for good", (*trial).loseHost},
		{"storage down during an upload", (*trial).cutUpload}, {"a drain, with a damaged replica", (*trial).drain},
		{"a host that returns during a rescue", (*trial).returnDuringRescue}, {"kill -9 of both ends of a move", (*trial).killDuringMove},
	}
	only := os.Getenv("ROUSE_TEST_FAULT")
	if !slices.ContainsFunc(faults, func(f fault) bool { return strings.Contains(f.name, only) }) {
		t.Fatalf("ROUSE_TEST_FAULT is %q, which is in the name of no fault", only)
	}
	r := startTrial(t, "")
	for _, action := range []string{"hibernate", "stop", "pause", "hibernate"} {
		w := r.watch(r.CreateApp(`"memory_mb": 128`))
		w.replicate("hibernate")
		w.Clocks(`"idle_timeout_seconds": 1, "idle_action": "` + action + `"`)
		w.keepWriting(r.random.Uint64(), 4*time.Second)
		r.steady = append(r.steady, w)
	}
	for _, i := range r.random.Perm(len(faults)) {
		if !strings.Contains(faults[i].name, only) {
			t.Logf("SKIPPED %s: ROUSE_TEST_FAULT is %q", faults[i].name, only)
			continue
		}
		t.Logf("%s %s", time.Now().Format(time.TimeOnly), faults[i].name)
		began := time.Now()
		faults[i].inject(r)
		r.checkAll()
		r.judgeAvailability(faults[i].name, time.Since(began))
		for _, w := range r.victims {
			if !w.deleted {
				w.delete()
			}
		}
		r.victims = nil
	}
	r.checkAll()
	t.Logf("%d writes were acknowledged by %d sandboxes, with no violation", r.acknowledged.Load(), len(r.writers))
}

// judgeAvailability reports what the steady writers were refused during one fault.
func (r *trial) judgeAvailability(fault string, took time.Duration) {
	var all availability
	for _, w := range r.steady {
		own := w.takeAvailability()
		all.sent, all.refused, all.longest = all.sent+own.sent, all.refused+own.refused, max(all.longest, own.longest)
	}
	r.t.Logf("%s took %v: %d of %d writes were refused, and the longest outage of a sandbox was %v", fault, took.Round(time.Second), all.refused, all.sent, all.longest.Round(100*time.Millisecond))
	if all.sent == all.refused || all.longest > longestOutage() {
		r.t.Errorf("%s: want some writes to succeed, and no outage over %v", fault, longestOutage())
	}
}

// longestOutage allows for the longest fault, a host's lease after it, and a request's hold.
func longestOutage() time.Duration { return isolated.Stretch(lasting(4*time.Minute, 90*time.Second)) }

// The same loss of a host as in loseHost, where the product answers HOST_LOST until a rollback is accepted.
func TestCheckerFailsWithoutFencing(t *testing.T) {
	t.Parallel()
	r := startTrial(t, unfencedProgram)
	w, h := r.outdated(), r.hostOf(r.app)
	r.cutPower(h)
	r.awaitHost(h, "lost")
	w.mustWrite()
	if found := r.found(); !strings.Contains(found, "a silent rollback") {
		t.Fatalf("the checker found only %q", found)
	}
	t.Log("the checker found", r.found())
}

// outdated returns a sandbox that has run since its replica was made.
func (r *trial) outdated() *writer {
	w := r.victim()
	w.replicate("hibernate")
	w.mustWrite()
	return w
}

func (r *trial) killEdge() {
	w, dying := r.victim(), r.random.IntN(2)
	stop := w.keepWriting(r.random.Uint64(), 20*time.Millisecond)
	r.edges[dying].Signal(syscall.SIGKILL)
	for range 4 {
		w.mustWrite()
	}
	stop()
	// Hosts turn to the other edge, which goes on sweeping.
	w.Via(r.edges[1-dying].Client).Clocks(`"idle_timeout_seconds": 1`)
	r.awaitReplicated(w.Via(r.edges[1-dying].Client))
	r.startEdge(r.edges[dying])
}

func (r *trial) killHostInEachTransition() {
	t, w, h := r.t, r.victim(), r.hostOf(r.app)
	restart := func() {
		h.Signal(syscall.SIGKILL)
		for _, command := range []string{"start", "restore", "checkpoint"} {
			h.faults.Unblock(command)
		}
		r.startHost(h)
		r.settle()
	}
	for _, step := range []struct{ from, action, command string }{{"resume", "hibernate", "checkpoint"}, {"hibernate", "resume", "restore"}, {"stop", "resume", "start"}, {"resume", "fork", "checkpoint"}} {
		r.act(w.Sandbox, step.from, "").Want(200)
		h.faults.Block(step.command)
		go w.API("POST", "/"+step.action, "")
		h.faults.AwaitEntered(step.command)
		restart()
		w.mustWrite()
	}
	// These are too quick to hold in the runtime, so a hook holds them.
	for _, step := range []struct{ from, action, hook string }{{"resume", "pause", "before_sleep"}, {"pause", "resume", "after_wake"}, {"resume", "stop", "before_sleep"}} {
		r.act(w.Sandbox, step.from, "").Want(200)
		mark := fmt.Sprintf("held-%s-%s", step.action, w.ID)
		w.Clocks(fmt.Sprintf(`%q: {"cmd": "mkdir /%s && sleep 20", "timeout_seconds": 30}`, step.hook, mark))
		go w.API("POST", "/"+step.action, "")
		rig.Eventually(t, "the hook runs", func() bool {
			found, _ := filepath.Glob(filepath.Join(h.runDir, w.ID, "*", mark))
			return len(found) > 0
		})
		restart()
		w.mustWrite()
	}

	kill := func() { _ = syscall.Kill(h.Pid(), syscall.SIGKILL) }
	await := r.storage.during("PUT", w.ID, kill)
	go w.API("POST", "/hibernate", "")
	await()
	restart()
	r.awaitReplicated(w.Sandbox)
	w.mustWrite()

	// Removing the replica is the last step of a deletion.
	await = r.storage.during("DELETE", w.ID, kill)
	w.delete()
	await()
	restart()
}

func (r *trial) stopRedis() {
	warm := r.victim()
	warm.mustWrite() // Now both edges have its route.
	warm.mustWrite()
	r.redis.stopWhile(func() {
		stop := warm.keepWriting(r.random.Uint64(), 200*time.Millisecond)
		r.API("GET", "/readyz", "").WantProblem(503, "STORE_UNAVAILABLE")
		r.API("GET", "/livez", "").Want(200)
		time.Sleep(lasting(time.Minute, 5*time.Second))
		equal(r.t, "the refusals on a cached route", fmt.Sprint(stop()), "[]")
	})
}

func (r *trial) emptyRedis() {
	asleep := r.victim()
	asleep.replicate("hibernate")
	snapshot := asleep.Snapshot()
	r.API("PUT", "/v1/templates/kept", rootfs(r.t, "kept")).Want(201)
	r.redis.empty()
	for _, path := range []string{"/v1/sandboxes/" + asleep.ID, "/v1/snapshots/" + snapshot} {
		patiently(r.t, func() rig.Reply { return r.API("GET", path, "") }).Want(200) // And never a 404 meanwhile.
	}
	r.settle()
	equal(r.t, "its durability", asleep.WantState("hibernated").Durability, "replicated")
	r.API("DELETE", "/v1/templates/kept", "").Want(204)
	r.API("DELETE", "/v1/snapshots/"+snapshot, "").Want(204)
}

func (r *trial) partition() {
	t, h := r.t, r.hostOf(r.app)
	asleep, damaged, outdated, local, doomed, timed := r.victim(), r.victim(), r.outdated(), r.victim(), r.outdated(), r.victim()
	for _, w := range []*writer{asleep, local} {
		w.Get("/count").WantBody("1")
	}
	asleep.replicate("hibernate")
	damaged.replicate("stop")
	r.storage.damage("sandboxes/" + damaged.ID)
	timed.Clocks(`"deadline_seconds": 3`)
	timed.deleted = true

	r.unplug(h.machine)
	rig.Eventually(t, "the host has kept the deadline by itself", func() bool { return len(r.copies(timed.Sandbox)) == 0 })
	r.awaitHost(h, "lost")
	equal(t, "why it failed", strings.Contains(local.Await("failed").LastError, h.id), true)
	rig.Eventually(t, "the host's capacity is released", func() bool { return r.view(h).Load.MemoryMB == 0 })
	doomed.delete()
	patiently(t, func() rig.Reply { return asleep.Get("/count") }).WantBody("2")
	damaged.write().WantProblem(503, "REPLICA_DAMAGED")
	local.write().WantProblem(503, "HOST_LOST")
	local.API("POST", "/resume", `{"accept_rollback": true}`).WantProblem(503, "HOST_LOST")
	outdated.rollBack()
	outdated.mustWrite()

	// With Redis emptied too, only object storage can tell the host what it has missed.
	r.unknown.Store(true)
	r.redis.empty()
	r.plug(h.machine)
	for _, w := range r.writers {
		rig.Eventually(t, "each record is back", func() bool { return w.deleted || w.API("GET", "", "").Status == 200 })
	}
	r.unknown.Store(false)
	patiently(t, func() rig.Reply { return local.Get("/count") }).WantBody("2")
	rig.Eventually(t, "the old copy is set aside", func() bool {
		kept, _ := filepath.Glob(filepath.Join(h.dir, "superseded", outdated.ID+"-*", "disk.img"))
		return len(kept) == 1
	})
	for _, trace := range rig.Traces(outdated.ID) {
		equal(t, trace+" is the old copy's", strings.Contains(trace, filepath.Base(h.runDir)), false)
	}
}

func (r *trial) returnDuringRescue() {
	t, h, asleep, outdated := r.t, r.hostOf(r.app), r.victim(), r.outdated()
	asleep.replicate("hibernate")
	r.unplug(h.machine)
	r.awaitHost(h, "lost")
	awaitFirst, releaseFirst := r.storage.hold(asleep.ID)
	awaitSecond, releaseSecond := r.storage.hold(outdated.ID)
	outdated.mayRollBack = true
	rescues := make(chan []rig.Reply)
	go func() {
		rescues <- together(2, func(i int) rig.Reply {
			return []*writer{asleep, outdated}[i].API("POST", "/resume", `{"accept_rollback": true}`)
		})
	}()
	awaitFirst()
	awaitSecond()

	r.plug(h.machine)
	outdated.Await("running")
	for _, e := range r.edges {
		patiently(t, func() rig.Reply { return outdated.Via(e.Client).Get("/hello") }).Want(200) // Both now have a route to the old copy.
	}
	patiently(t, func() rig.Reply { return asleep.API("PUT", "/ports/4000", `{"visibility": "public"}`) }).Want(200)
	releaseFirst()
	releaseSecond()
	for _, reply := range <-rescues {
		reply.Want(200)
	}
	equal(t, "the host still has the old copy", slices.Contains(r.copies(outdated.Sandbox), h), false)
	equal(t, "the setting that was made meanwhile", strings.Contains(asleep.API("GET", "/ports", "").Want(200).Body, `"port":4000`), true)
}

func (r *trial) killDuringMove() {
	w, source := r.victim(), r.hostOf(r.app)
	w.replicate("hibernate")
	await, release := r.storage.hold(w.ID)
	r.API("POST", "/v1/hosts/"+source.id+"/drain", "").Want(200)
	await()
	for _, h := range r.hosts {
		h.Signal(syscall.SIGKILL)
	}
	release()
	for _, h := range r.hosts {
		r.startHost(h)
	}
	r.awaitHost(source, "drained")
	r.API("DELETE", "/v1/hosts/"+source.id+"/drain", "").Want(200)
}

func (r *trial) loseHost() {
	t, h := r.t, r.hostOf(r.app)
	asleep, stopped, outdated, local := r.victim(), r.victim(), r.outdated(), r.victim()
	asleep.Get("/count").WantBody("1")
	asleep.replicate("hibernate")
	stopped.replicate("stop")
	// A setting that is later than the copying must not be rolled back.
	asleep.API("PUT", "/ports/4000", `{"visibility": "public"}`).Want(200)
	r.API("DELETE", "/v1/hosts/"+h.id, "").WantProblem(409, "HOST_ALIVE")

	r.cutPower(h)
	r.awaitHost(h, "lost")
	patiently(t, func() rig.Reply { return asleep.Get("/count") }).WantBody("2")
	equal(t, "the later setting", strings.Contains(asleep.API("GET", "/ports", "").Want(200).Body, `"port":4000`), true)
	stopped.mustWrite()
	outdated.write().WantProblem(503, "HOST_LOST", "accept_rollback")
	outdated.API("POST", "/resume", "").WantProblem(409, "ROLLBACK_REQUIRED")
	outdated.rollBack()
	outdated.mustWrite()
	equal(t, "the record owns up to the rollback", strings.Contains(outdated.Record().LastError, "rolled back"), true)
	local.delete()
	for _, w := range r.steady {
		if reply := r.act(w.Sandbox, "resume", ""); reply.Status == 409 {
			w.rollBack()
		}
	}
	r.act(r.app, "hibernate", "").Want(200) // Any use moves it.

	r.API("DELETE", "/v1/hosts/"+h.id, "").Want(204)
	r.API("GET", "/v1/hosts/"+h.id, "").WantProblem(404, "NOT_FOUND")
	r.scrap(h)
	r.plug(h.machine)
	r.installHost(h)
}

func (r *trial) cutUpload() {
	t, w, replicated := r.t, r.victim(), r.victim()
	replicated.replicate("hibernate")
	await := r.storage.during("PUT", w.ID, func() { r.storage.down.Store(true) })
	r.act(w.Sandbox, "hibernate", "").Want(200)
	await()
	replicated.write().WantProblem(503, "STORAGE_UNAVAILABLE")
	equal(t, "the durability of what was cut short", r.record(w.Sandbox).Durability, "replicating")
	w.write().Want(200) // No other host could have it, so it needs no storage to wake.
	r.act(w.Sandbox, "hibernate", "").Want(200)
	r.storage.down.Store(false)
	r.awaitReplicated(w.Sandbox)
	r.awaitReplicated(replicated.Sandbox)
}

func (r *trial) drain() {
	t, h := r.t, r.hostOf(r.app)
	busy, damaged, brief := r.victim(), r.victim(), r.victim()
	busy.Get("/count").WantBody("1")
	brief.Clocks(`"persistent": false`)
	damaged.replicate("hibernate")
	r.storage.damage("sandboxes/" + damaged.ID)
	snapshot := damaged.Snapshot()
	rig.Eventually(t, "the snapshot is replicated", func() bool { return strings.Contains(r.API("GET", "/v1/snapshots/"+snapshot, "").Body, `"replicated"`) })
	r.storage.damage("snapshots/" + snapshot)
	stop := busy.keepWriting(r.random.Uint64(), 50*time.Millisecond)

	var progress hostView
	r.API("POST", "/v1/hosts/"+h.id+"/drain", "").Want(200).Decode(&progress)
	equal(t, "it has something left", progress.State == "draining" && progress.Sandboxes > 0, true)
	placed := r.Create(`"memory_mb": 128`)
	equal(t, "a new sandbox is on the draining host", r.hostOf(placed) == h, false)
	r.awaitHost(h, "drained")
	equal(t, "the refusals during the move", fmt.Sprint(stop()), "[]")
	busy.Get("/count").WantBody("2")
	brief.WantState("running")
	equal(t, "its history", strings.Contains(busy.API("GET", "/events", "").Body, `"type":"moved"`), true)
	rig.Eventually(t, "the host's disk is empty", func() bool {
		left, _ := filepath.Glob(h.dir + "/s[an]*/*/disk.img") // sandboxes and snapshots
		return len(left) == 0
	})
	copied := r.Create(`"from_snapshot": "` + snapshot + `"`)
	copied.Get("/hello").WantBody("hello")

	for _, path := range []string{"/v1/sandboxes/" + placed.ID, "/v1/sandboxes/" + copied.ID, "/v1/snapshots/" + snapshot} {
		r.API("DELETE", path, "").Want(204)
	}
	r.API("DELETE", "/v1/hosts/"+h.id+"/drain", "").Want(200)
}
