package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// fault breaks something, and mends it again.
type fault struct {
	name string
	// turn keeps apart the faults that would mend each other. It may be nil.
	turn *sync.Mutex
	run  func()
}

func (f fault) strike() {
	if f.turn != nil {
		f.turn.Lock()
		defer f.turn.Unlock()
	}
	GinkgoWriter.Println(time.Now().Format(time.TimeOnly), f.name)
	f.run()
}

// dealer makes faults. All chance is spent before the first strikes, so that timing cannot change them.
type dealer struct {
	random *rand.Rand
	tenant *Tenant
	turns  map[*sandbox.Cluster]*sync.Mutex
}

// drawFaults deals from shuffled decks, so that even a short run meets every kind.
func drawFaults(random *rand.Rand, tenant *Tenant, count int) (faults []fault) {
	d := dealer{random: random, tenant: tenant, turns: map[*sandbox.Cluster]*sync.Mutex{}}
	for _, cluster := range Fleet.Clusters() {
		d.turns[cluster] = &sync.Mutex{}
	}
	cut, stall := (*sandbox.Relay).Cut, (*sandbox.Relay).Stall
	for len(faults) < count {
		deck := []fault{
			d.kill(), d.kill(), d.kill(), d.kill(), d.kill(),
			d.restart(Management), d.restart(d.anyWorker()),
			d.outage("cut", cut, 0), d.outage("cut", cut, 0), d.outage("cut", cut, workerLostTimeout+2*time.Second),
			d.outage("stall", stall, 0), d.outage("stall", stall, 0), d.outage("stall", stall, workerLostTimeout),
			d.dropConnections(),
			d.preempt(), d.preempt(), d.preempt(), d.preempt(),
			d.evict(), d.evict(),
		}
		random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		faults = append(faults, deck...)
	}
	return faults[:count]
}

func (d dealer) anyWorker() *sandbox.Cluster {
	return Fleet.Workers[d.random.IntN(len(Fleet.Workers))]
}

func (d dealer) kill() fault {
	// The delay takes the kill off the beat on which jobs are submitted.
	delay := between(d.random, 0, time.Second)
	return fault{"kill the dispatcher", d.turns[Management], func() {
		time.Sleep(delay)
		Expect(Dispatcher.Replicas[0].Crashed()).To(BeFalse(), "the dispatcher exited by itself")
		Dispatcher.Kill()
		Expect(Dispatcher.Start(Ctx)).To(Succeed())
	}}
}

func (d dealer) restart(cluster *sandbox.Cluster) fault {
	return fault{"restart the API server of " + cluster.Name, d.turns[cluster], func() { Expect(cluster.RestartAPIServer(Ctx)).To(Succeed()) }}
}

func (d dealer) outage(verb string, begin func(*sandbox.Relay), atLeast time.Duration) fault {
	worker, lasting := d.anyWorker(), between(d.random, atLeast, atLeast+4*time.Second)
	return fault{fmt.Sprintf("%s the link to %s for %s", verb, worker, lasting), d.turns[worker], func() {
		begin(worker.Link)
		time.Sleep(lasting)
		worker.Link.Heal()
	}}
}

func (d dealer) dropConnections() fault {
	return fault{"drop every connection to a worker", nil, func() {
		for _, worker := range Fleet.Workers {
			worker.Link.DropConnections()
		}
	}}
}

// preempt submits a job on a worker that takes its whole quota for a moment.
func (d dealer) preempt() fault {
	worker := d.anyWorker()
	local := d.tenant.Job(fmt.Sprint("local", d.random.Uint32()), Requests(workerQuota), Priority(Urgent))
	return fault{"preempt on " + worker.Name, nil, func() {
		insist(func() error { return client.IgnoreAlreadyExists(worker.Create(Ctx, local.DeepCopy())) })
	}}
}

// evict deactivates a few running Workloads on the management cluster, and activates them again.
func (d dealer) evict() fault {
	lasting := between(d.random, 0, 2*time.Second)
	return fault{"evict on the management cluster", nil, func() {
		var list kueue.WorkloadList
		insist(func() error { return Management.List(Ctx, &list, client.InNamespace(d.tenant.Namespace)) })
		running := slices.DeleteFunc(list.Items, func(w kueue.Workload) bool {
			return w.Status.ClusterName == nil || meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadFinished)
		})
		setActive := func(active bool) {
			patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec": {"active": %t}}`, active))
			for i := range running[:min(len(running), 3)] {
				insist(func() error { return client.IgnoreNotFound(Management.Patch(Ctx, &running[i], patch)) })
			}
		}
		setActive(false)
		time.Sleep(lasting)
		setActive(true)
	}}
}
