package placement

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// worker is one worker's set-up and ledger. It exists from the first mention of its name.
type worker struct {
	// version counts changes of the set-up, and ledgerVersion changes of usage.
	version, ledgerVersion int
	Worker
	setup
	exists bool

	records  map[types.NamespacedName]*record
	holdings sets.Set[*holding]
	siblings map[string]int
	// ignored are the resources that its Kueue was seen to leave out of quota.
	ignored map[queueResource]bool
	// placed are the jobs that it is expected to admit.
	placed sets.Set[*job]
	lanes  map[string]*lane
	// doubts are by shape.
	doubts map[string]*doubt
	// probed holds when each kind of demand was last tried against the estimate.
	probed map[string]time.Time
	// lastVerdict is when its Kueue last showed a sign of life.
	lastVerdict time.Time
}

func newWorker(name string) *worker {
	return &worker{
		version: 1, Worker: Worker{Name: name},
		records: map[types.NamespacedName]*record{}, holdings: sets.New[*holding](), siblings: map[string]int{},
		ignored: map[queueResource]bool{}, placed: sets.New[*job](), lanes: map[string]*lane{},
		doubts: map[string]*doubt{}, probed: map[string]time.Time{},
	}
}

// claim is an amount of one cell.
type claim struct {
	key    cellKey
	cell   *cell
	amount int64
	// workload is the index, in its request, of the Workload that needs it.
	workload int
}

func addClaims(claims []claim, sign int64) {
	for _, c := range claims {
		c.cell.add(sign * c.amount)
	}
}

// holding is room that one Workload has, or has been promised.
type holding struct {
	queue    kueue.ClusterQueueReference
	claims   []claim
	priority int32
	// since and serial order holdings of equal priority. since has no monotonic reading, since a
	// Workload's time has none, and the order must hold when the clock is set.
	since    time.Time
	serial   int
	siblings string
	// leaving is set once it has been evicted. preemption is the one that is expected to evict it.
	leaving    bool
	preemption *preemption
}

// doomed tells whether preempting it would cost nothing more.
func (h *holding) doomed() bool {
	return h.leaving || h.preemption != nil && !h.preemption.over
}

func victimOrder(a, b *holding) int {
	return cmp.Or(cmp.Compare(a.priority, b.priority), b.since.Compare(a.since), cmp.Compare(b.serial, a.serial))
}

// configure replaces the set-up, and books everything again in the new cells.
func (w *worker) configure(in Worker, exists bool) {
	w.Worker, w.exists, w.setup = in, exists, newSetup(in.Queues)
	w.ledgerVersion++
	for h := range w.holdings {
		w.book(h)
	}
	for _, r := range w.records {
		w.countForeign(r, 1)
	}
}

func (w *worker) hold(h *holding) {
	if h == nil || w.holdings.Has(h) {
		return
	}
	w.holdings.Insert(h)
	w.countSibling(h, 1)
	w.book(h)
}

func (w *worker) book(h *holding) {
	w.ledgerVersion++
	q := w.queues[h.queue]
	if q == nil {
		return
	}
	for i := range h.claims {
		h.claims[i].cell = q.cell(h.claims[i].key)
	}
	addClaims(h.claims, 1)
	i, _ := slices.BinarySearchFunc(q.holdings, h, victimOrder)
	q.holdings = slices.Insert(q.holdings, i, h)
}

func (w *worker) release(h *holding) {
	if !w.holdings.Has(h) {
		return
	}
	w.holdings.Delete(h)
	w.countSibling(h, -1)
	w.ledgerVersion++
	if q := w.queues[h.queue]; q != nil {
		addClaims(h.claims, -1)
		i, _ := slices.BinarySearchFunc(q.holdings, h, victimOrder)
		q.holdings = slices.Delete(q.holdings, i, i+1)
	}
}

func (w *worker) countSibling(h *holding, n int) {
	if h.siblings != "" && !h.leaving {
		count(w.siblings, h.siblings, n)
	}
}

func (w *worker) countForeign(r *record, n int) {
	if lq := w.local[r.waitsIn]; lq != nil {
		if q := w.queues[lq.Spec.ClusterQueue]; q != nil {
			count(q.foreign, r.priority, n)
			q.tree.foreign += n
		}
	}
}

// count adds to a tally that holds no zeros.
func count[K comparable](tally map[K]int, key K, n int) {
	if tally[key] += n; tally[key] == 0 {
		delete(tally, key)
	}
}
