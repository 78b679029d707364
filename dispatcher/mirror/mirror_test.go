package mirror

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"github.com/multikueue-dev/dispatcher/clusters/cache"
)

func TestANewLeaderReadsWhatItsWatchHasNotBrought(t *testing.T) {
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(time.Minute)
	var items atomic.Value
	items.Store(`{"metadata": {"name": "old"}}`)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("watch") {
			<-r.Context().Done()
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"metadata": {"resourceVersion": "1"}, "items": [%s]}`, items.Load())
	}))
	t.Cleanup(server.Close)
	client, err := cache.NewClient(&rest.Config{Host: server.URL}, server.Client())
	g.Expect(err).NotTo(HaveOccurred())
	m := newWorkloads(client)
	g.Expect(m.Ready()).To(BeFalse())
	go func() { _ = m.Start(t.Context()) }()

	g.Eventually(m.Filled()).Should(BeClosed())
	g.Expect(m.Ready()).To(BeTrue())
	g.Expect(m.Current()).To(BeFalse())
	items.Store(`{"metadata": {"name": "new"}}`)
	go m.Lead(t.Context())
	g.Eventually(m.Current).Should(BeTrue())

	var followed []string
	m.Follow(func(_, after *Workload) { followed = append(followed, after.Name) })
	g.Expect(followed).To(ConsistOf("new"))
}

func TestOnlyALiveWorkloadKeepsItsSpec(t *testing.T) {
	g := NewWithT(t)
	const spec = `{"queueName": "q", "podSets": [{"name": "main"}], "future": 1}`
	var live, finished Workload
	g.Expect(cache.Unmarshal([]byte(`{"spec": `+spec+`}`), &live)).To(Succeed())
	g.Expect(live.RawSpec).To(MatchJSON(spec))
	g.Expect(live.Spec.PodSets).To(HaveLen(1))

	g.Expect(cache.Unmarshal([]byte(`{"spec": `+spec+`, "status": {"conditions": [{"type": "Finished", "status": "True"}]}}`), &finished)).To(Succeed())
	g.Expect(finished.RawSpec).To(BeEmpty())
	g.Expect(finished.Spec.PodSets).To(BeEmpty())
	g.Expect(finished.Spec.QueueName).To(BeEquivalentTo("q"))
}
