package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
)

const serviceAccount = "/var/run/secrets/kubernetes.io/serviceaccount/"

// cluster makes the four calls that this program needs of Kubernetes's API.
type cluster struct {
	url    string
	client *http.Client
	// guard is the guard pod as JSON. pods is the path of its namespace's pods, and guardPath its own.
	guard, pods, guardPath string
}

func inCluster(guard string) (*cluster, error) {
	var pod struct {
		Metadata struct{ Name, Namespace string }
	}
	if err := json.Unmarshal([]byte(guard), &pod); err != nil {
		return nil, fmt.Errorf("GUARD_POD must be a pod in JSON, as the Helm chart gives it: %w", err)
	}
	authority, err := os.ReadFile(serviceAccount + "ca.crt")
	if err != nil {
		return nil, err
	}
	roots, pods := x509.NewCertPool(), "/api/v1/namespaces/"+pod.Metadata.Namespace+"/pods"
	roots.AppendCertsFromPEM(authority)
	return &cluster{
		url:    "https://" + net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")),
		client: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}},
		guard:  guard, pods: pods, guardPath: pods + "/" + pod.Metadata.Name,
	}, nil
}

// call returns an error that wraps os.ErrNotExist for a 404.
func (c *cluster) call(ctx context.Context, method, path, body string, out any) error {
	token, err := os.ReadFile(serviceAccount + "token") // The kubelet renews it.
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, method, c.url+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header = http.Header{"Authorization": {"Bearer " + string(token)}, "Content-Type": {"application/json"}}
	resp, err := c.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	switch {
	case resp.StatusCode == http.StatusNotFound:
		return fmt.Errorf("%s: %w", path, os.ErrNotExist)
	case resp.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %.500s", method, path, answer)
	}
	return cmp.Or(err, json.Unmarshal(answer, &out))
}

func (c *cluster) isCordoned(ctx context.Context, name string) (bool, error) {
	var node struct{ Spec struct{ Unschedulable bool } }
	err := c.call(ctx, http.MethodGet, "/api/v1/nodes/"+name+"?resourceVersion=0", "", &node)
	return node.Spec.Unschedulable, err
}

func (c *cluster) keepGuard(ctx context.Context) error {
	var pod struct{ Status struct{ Phase string } }
	switch err := c.call(ctx, http.MethodGet, c.guardPath+"?resourceVersion=0", "", &pod); {
	case errors.Is(err, os.ErrNotExist):
		return c.call(ctx, http.MethodPost, c.pods, c.guard, nil)
	case err != nil || pod.Status.Phase != "Failed":
		return err
	}
	return c.removeGuard(ctx) // A budget does not protect a failed pod. The next round makes another.
}

func (c *cluster) removeGuard(ctx context.Context) error {
	if err := c.call(ctx, http.MethodDelete, c.guardPath, "", nil); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}
