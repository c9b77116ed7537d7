package inprocess

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

type post struct {
	id, timestamp, signature, body string
}

// receiver answers each post with the next status that the test sends it.
func receiver(t *testing.T) (url string, answer func(status int) post) {
	posts, statuses := make(chan post), make(chan int, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		select {
		case posts <- post{r.Header.Get("Webhook-Id"), r.Header.Get("Webhook-Timestamp"), r.Header.Get("Webhook-Signature"), string(body)}:
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(<-statuses)
		case <-r.Context().Done():
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, func(status int) (got post) {
		t.Helper()
		select {
		case got = <-posts:
			statuses <- status
		case <-time.After(isolated.Stretch(2 * time.Minute)):
			t.Fatal("nothing was posted")
		}
		return got
	}
}

func (p post) states(t *testing.T) (states string) {
	var content struct{ Events []event }
	rig.Must(t, json.Unmarshal([]byte(p.body), &content))
	for _, e := range content.Events {
		states += " " + e.To
	}
	return states
}

func TestWebhookGetsEachEventInOrderDespiteFailures(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{edges: 2, webhookAllow: "127.0.0.0/8"})
	s := c.CreateApp()
	url, answer := receiver(t)
	var hook struct{ ID, Secret string }
	c.API("POST", "/v1/webhooks", `{"url": " `+url+`", "types": ["State"]}`).Want(201).Decode(&hook)
	other, _ := c.NewWorkspace("other")
	other.Create(`"memory_mb": 128`)

	s.Act("pause")
	first := answer(500)
	equal(t, "the first post", first.states(t), " paused")
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(hook.Secret, "whsec_"))
	rig.Must(t, err)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(first.id + "." + first.timestamp + "." + first.body))
	equal(t, "the signature", first.signature, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))

	s.Snapshot()
	s.Act("resume")
	s.Act("stop")
	rig.Eventually(t, "the list has the failure", func() bool { return strings.Contains(c.API("GET", "/v1/webhooks", "").Body, "status 500") })
	for _, status := range []int{307, 204} {
		again := answer(status)
		equal(t, "the repeat", again.id+again.body, first.id+first.body)
	}
	equal(t, "the next post", answer(200).states(t), " running stopped")
	rig.Eventually(t, "the failures are over", func() bool { return strings.Contains(c.API("GET", "/v1/webhooks", "").Body, `"failures":0`) })
	equal(t, "the list or Redis has the secret", strings.Contains(c.API("GET", "/v1/webhooks", "").Body+c.redis("hgetall", "{rouse}:v1:webhook:"+hook.ID), hook.Secret[6:]), false)

	// Redis drops events that the webhook has yet to take.
	s.Act("resume")
	answer(500)
	s.Act("pause")
	c.redis("xtrim", "{rouse}:v1:events:default", "maxlen", "1")
	rig.Eventually(t, "a post says so", func() bool { return strings.Contains(answer(200).body, `"missed":true`) })

	c.API("DELETE", "/v1/webhooks/"+strings.ToUpper(hook.ID), "").Want(204)
	s.Act("resume")
	equal(t, "what is left", c.redis("keys", "*hook*")+c.redis("zrange", "{rouse}:v1:deliveries", "0", "-1"), "")
}

func TestWebhookReachesNoPrivateAddress(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{})
	url, _ := receiver(t)
	for bad, mention := range map[string]string{url: "webhook_allow", "http://[::1]/": "private", "ftp://localhost": "https://", "": "https://", "http://me:pw@localhost": "password"} {
		c.API("POST", "/v1/webhooks", rig.JSON("url", bad)).WantProblem(422, "INVALID_REQUEST", mention)
	}
	byName := rig.JSON("url", strings.Replace(url, "127.0.0.1", "localhost", 1))
	c.API("POST", "/v1/webhooks", `{"url": "http://localhost", "types": ["sleep"]}`).WantProblem(422, "INVALID_REQUEST", "sleep_failed")
	for range 10 {
		c.API("POST", "/v1/webhooks", byName).Want(201)
	}
	c.API("POST", "/v1/webhooks", byName).WantProblem(409, "QUOTA_EXCEEDED", "10")
	c.CreateApp()
	rig.Eventually(t, "every webhook says why", func() bool {
		return strings.Count(c.API("GET", "/v1/webhooks", "").Body, "its address is private") == 10
	})
}
