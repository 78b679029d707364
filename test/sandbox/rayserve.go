package sandbox

import (
	"encoding/json"
	"net/http"
	"sync"

	ray "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
)

// addRayServe stands in for Ray Serve: every application that KubeRay deploys is running at once.
func addRayServe(routes *http.ServeMux) {
	type application struct {
		Name   string `json:"name"`
		Status string `json:"status"`
	}
	var byHost sync.Map
	routes.HandleFunc("PUT /api/serve/applications/", func(w http.ResponseWriter, r *http.Request) {
		var config struct{ Applications []application }
		if err := json.NewDecoder(r.Body).Decode(&config); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		running := map[string]application{}
		for _, app := range config.Applications {
			running[app.Name] = application{Name: app.Name, Status: ray.ApplicationStatusEnum.RUNNING}
		}
		byHost.Store(r.Host, running)
	})
	routes.HandleFunc("GET /api/serve/applications/", func(w http.ResponseWriter, r *http.Request) {
		running, _ := byHost.Load(r.Host)
		_ = json.NewEncoder(w).Encode(map[string]any{"applications": running})
	})
	routes.HandleFunc("GET /-/healthz", func(http.ResponseWriter, *http.Request) {})
}
