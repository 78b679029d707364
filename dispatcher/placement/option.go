package placement

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

type pool struct {
	Pool
	workers []*worker
	index   map[*worker]int
	// scarce is set from when a job has to wait for room until there is ample. Meanwhile a job takes
	// the smallest gap that it fits, since spreading would leave room in pieces that nobody can use.
	scarce bool
}

// profile is what jobs share that differ only in size, rank and history. It is matched against
// each worker's set-up once, and not once for each job.
type profile struct {
	key, framework string
	localQueue     types.NamespacedName
	parts          []part
	resources      []corev1.ResourceName
	constraints    constraints
	invalid        error
	jobs           int

	pool *pool
	// options are in the pool's order, and up to date as of the state's version.
	options []option
	version int
}

// option is a profile on one worker.
type option struct {
	worker *worker
	// open is set when nothing rules the worker out, whatever the job's size.
	open      bool
	preferred bool
	// load is cached for one ledgerVersion of the worker.
	load        float64
	loadVersion int
	// queue is nil when room is unknown.
	queue *queue
	needs []need
	lane  *lane
	// shared is set when needs may compete for a cell.
	shared  bool
	version int

	// barred is a lasting reason, and paused a passing one, for which no mode may use the worker.
	barred, paused string
	// unfit is a lasting reason, and stopped a passing one, for which its Kueue would not admit the job.
	unfit, stopped string
	// uncovered is set when the job is unfit for a resource that the worker's Kueue might ignore.
	uncovered bool
}

// need is the resources of one part that must come from one flavor.
type need struct {
	workload int
	// entries index a demand.
	entries []int
	// flavors holds, for each flavor that suits, a cell for each entry.
	flavors [][]*cell
}

// optionsOf brings a profile's options up to date.
func (s *state) optionsOf(p *profile) []option {
	if p.version == s.version {
		return p.options
	}
	p.version = s.version
	if current := s.pool(p.pool.Name); current != p.pool || p.options == nil {
		p.pool, p.options = current, make([]option, len(current.workers))
	}
	for i, w := range p.pool.workers {
		if p.options[i].version != w.version {
			p.options[i] = p.match(w)
		}
	}
	return p.options
}

// optionOn returns nil for a worker outside the job's pool.
func (s *state) optionOn(j *job, w *worker) *option {
	options := s.optionsOf(j.profile)
	if i, found := j.profile.pool.index[w]; found {
		return &options[i]
	}
	return nil
}

func (p *profile) match(w *worker) option {
	o := option{worker: w, version: w.version, preferred: p.constraints.prefers(&w.Worker), shared: len(p.parts) > 1}
	switch {
	case !w.exists && (p.constraints.required == nil || p.constraints.required.Has(w.Name)):
		o.paused = "no such MultiKueueCluster"
	case p.invalid != nil || !p.constraints.allows(&w.Worker):
		o.barred = "not among the job's required clusters"
	case !w.Reachable:
		o.paused = "not connected"
	default:
		if why, unserved := w.Unserved[p.framework]; unserved {
			o.barred = why
		}
		if w.Cordoned {
			o.paused = "cordoned"
		}
		o.matchQueue(p)
	}
	if o.open = o.barred == "" && o.paused == "" && o.unfit == "" && o.stopped == ""; o.open {
		o.lane = w.lane(o.laneKey(p))
	}
	return o
}

func (o *option) matchQueue(p *profile) {
	w := o.worker
	namespaceLabels, found := w.Namespaces[p.localQueue.Namespace]
	if w.Namespaces != nil && !found {
		o.unfit = fmt.Sprintf("no namespace %q", p.localQueue.Namespace)
		return
	}
	if w.Queues == nil {
		return
	}
	lq := w.local[p.localQueue]
	if lq == nil {
		o.unfit = fmt.Sprintf("no LocalQueue %q in namespace %q", p.localQueue.Name, p.localQueue.Namespace)
		return
	}
	q := w.queues[lq.Spec.ClusterQueue]
	if q == nil {
		o.unfit = fmt.Sprintf("no ClusterQueue %q, which LocalQueue %q names", lq.Spec.ClusterQueue, lq.Name)
		return
	}
	o.queue = q
	if selector, err := metav1.LabelSelectorAsSelector(q.Spec.NamespaceSelector); err != nil || found && !selector.Matches(labels.Set(namespaceLabels)) {
		o.unfit = fmt.Sprintf("ClusterQueue %q does not select namespace %q", q.Name, p.localQueue.Namespace)
		return
	}
	switch active := meta.FindStatusCondition(q.Status.Conditions, kueue.ClusterQueueActive); {
	case ptr.Deref(lq.Spec.StopPolicy, kueue.None) != kueue.None:
		o.stopped = fmt.Sprintf("LocalQueue %q is stopped", lq.Name)
	case ptr.Deref(q.Spec.StopPolicy, kueue.None) != kueue.None:
		o.stopped = fmt.Sprintf("ClusterQueue %q is stopped", q.Name)
	case q.cyclic:
		o.stopped = fmt.Sprintf("the cohorts of ClusterQueue %q form a cycle", q.Name)
	case active != nil && active.Status == metav1.ConditionFalse:
		o.stopped = fmt.Sprintf("ClusterQueue %q is inactive: %s", q.Name, active.Message)
	default:
		for _, part := range p.parts {
			o.matchPart(p, part)
		}
	}
}

func (o *option) matchPart(p *profile, part part) {
	groups := o.queue.Spec.ResourceGroups
	entries := make([][]int, len(groups))
	for i := part.first; i < part.end; i++ {
		name := p.resources[i]
		g := slices.IndexFunc(groups, func(g kueue.ResourceGroup) bool { return slices.Contains(g.CoveredResources, name) })
		switch {
		case o.worker.ignored[queueResource{kueue.ClusterQueueReference(o.queue.Name), name}]:
		case g >= 0:
			entries[g] = append(entries[g], i)
		case name != corev1.ResourcePods:
			o.unfit, o.uncovered = fmt.Sprintf("ClusterQueue %q has no quota for %s", o.queue.Name, name), true
		}
	}
	for g, group := range groups {
		if len(entries[g]) == 0 {
			continue
		}
		n := need{workload: part.workload, entries: entries[g]}
		for _, flavor := range group.Flavors {
			if suits(o.worker.flavors[flavor.Name], part.spec) {
				cells := make([]*cell, len(n.entries))
				for k, i := range n.entries {
					cells[k] = o.queue.cell(cellKey{flavor.Name, p.resources[i]})
				}
				n.flavors = append(n.flavors, cells)
			}
		}
		if len(n.flavors) == 0 {
			o.unfit = fmt.Sprintf("no flavor of %s in ClusterQueue %q suits the job's node selector, affinity and tolerations",
				p.resources[n.entries[0]], o.queue.Name)
			continue
		}
		o.needs = append(o.needs, n)
	}
}

// cells yields every cell that the job might use.
func (o *option) cells(yield func(*cell) bool) {
	for _, n := range o.needs {
		for _, cells := range n.flavors {
			for _, c := range cells {
				if !yield(c) {
					return
				}
			}
		}
	}
}

func (o *option) laneKey(p *profile) string {
	if o.queue == nil {
		return p.localQueue.String()
	}
	names := []string{o.queue.Name}
	if o.queue.sharesFairly() {
		names = append(names, p.localQueue.String())
	}
	for c := range o.cells {
		names = append(names, string(c.key.flavor)+":"+string(c.key.resource))
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " ")
}
