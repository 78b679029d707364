package sandbox

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"

	ray "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// prepareKubeRay gives the operator a stand-in for the dashboards of Ray clusters, since KWOK's
// Pods run nothing. As the operator's HTTP proxy, it also keeps those calls on loopback.
func (c *Cluster) prepareKubeRay(context.Context) (command, error) {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /api/jobs/{id}", c.serveRayJob)
	addRayServe(routes)
	dashboard := httptest.NewServer(routes)
	c.fleet.onStop(dashboard.Close)
	health := freePort().address()
	return command{
		args:     []string{"--enable-leader-election=false", "--metrics-addr=0", "--health-probe-bind-address=" + health, "--reconcile-concurrency=4"},
		env:      []string{"HTTP_PROXY=" + dashboard.URL},
		readyURL: "http://" + health + "/readyz",
	}, nil
}

// serveRayJob reports a Ray job to be in the state of its submitter Job, so the annotations that
// steer Pods steer RayJobs too.
func (c *Cluster) serveRayJob(w http.ResponseWriter, r *http.Request) {
	// The host is SERVICE.NAMESPACE.svc.cluster.local.
	_, domain, _ := strings.Cut(r.Host, ".")
	namespace, _, _ := strings.Cut(domain, ".")
	var jobs ray.RayJobList
	if err := c.List(r.Context(), &jobs, client.InNamespace(namespace)); err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	i := slices.IndexFunc(jobs.Items, func(job ray.RayJob) bool { return job.Status.JobId == r.PathValue("id") })
	var submitter batchv1.Job
	if i < 0 || c.Get(r.Context(), client.ObjectKeyFromObject(&jobs.Items[i]), &submitter) != nil {
		http.NotFound(w, r)
		return
	}
	status := ray.JobStatusRunning
	switch {
	case submitter.Status.Succeeded > 0:
		status = ray.JobStatusSucceeded
	case submitter.Status.Failed > 0:
		status = ray.JobStatusFailed
	}
	_ = json.NewEncoder(w).Encode(map[string]ray.JobStatus{"status": status})
}
