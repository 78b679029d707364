package workers

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/clusters"
	"github.com/multikueue-dev/dispatcher/clusters/cache"
)

// State is one worker at one moment. Its objects are shared and read-only.
type State struct {
	Cluster    *kueue.MultiKueueCluster
	Connection *clusters.Worker
	// Revision changes with anything that the connection reports.
	Revision uint64
	Reach    clusters.Reach
	// Cause is why it is not Reachable.
	Cause error
	// Unserved holds, by framework, why the worker cannot take that kind. Of those, Blind lists
	// the ones that it does not let us read, and Missing the ones that it does not serve.
	Unserved       map[string]string
	Blind, Missing []string
	// Namespaces and Queues are nil when the worker does not let us read them, as Hidden says.
	Namespaces map[string]map[string]string
	Queues     *clusters.Queues
	Hidden     []string
}

func (f *Fleet) look(cluster *kueue.MultiKueueCluster, w *clusters.Worker) State {
	s := State{Cluster: cluster, Connection: w, Revision: w.Revision(), Unserved: map[string]string{}}
	s.Reach, s.Cause = w.Reach()
	if before, known := f.State(w.Name); known && before.Revision == s.Revision {
		before.Cluster, before.Reach, before.Cause = cluster, s.Reach, s.Cause
		return before
	}
	for _, kind := range f.Kinds.Kinds() {
		needs := []*adapters.Kind{kind}
		if kind.HasShadows() {
			needs = append(needs, adapters.Pod)
		}
		for _, need := range needs {
			switch state, err := w.Jobs[need.GVR()].State(); state {
			case cache.Missing:
				s.Unserved[kind.Framework] = fmt.Sprintf("does not serve %s; install the CRD %s and its operator there", need, need.GVR().GroupResource())
				s.Missing = append(s.Missing, kind.Framework)
			case cache.Unreadable:
				s.Unserved[kind.Framework] = fmt.Sprintf("cannot list %s: %s", need, shortCause(err))
				s.Blind = append(s.Blind, kind.Framework)
			}
		}
	}
	var err error
	if s.Namespaces, err = w.Namespaces(); err != nil {
		s.Hidden = append(s.Hidden, "cannot list namespaces, so offers are made on trial: "+shortCause(err))
	}
	if s.Queues, err = w.Queues(); err != nil {
		s.Hidden = append(s.Hidden, "cannot list LocalQueues, ClusterQueues, Cohorts and ResourceFlavors, so its room is unknown: "+shortCause(err))
	}
	return s
}

// shortCause is the same from one attempt to the next, so that a condition is written once.
func shortCause(err error) string {
	if apierrors.IsForbidden(err) {
		return "forbidden; grant the dispatcher's worker role there"
	}
	return "the request fails; see the dispatcher's log"
}
