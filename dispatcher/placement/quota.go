package placement

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

const (
	// maxAmount caps quantities, so that sums of "practically infinite" quotas cannot overflow.
	maxAmount = 1 << 52
	unlimited = 1 << 61
)

// amountOf is a quantity in the unit that Kueue counts in.
func amountOf(name corev1.ResourceName, q resource.Quantity) int64 {
	scale, limit := resource.Scale(0), float64(maxAmount)
	if name == corev1.ResourceCPU {
		scale, limit = resource.Milli, limit/1000
	}
	if q.AsApproximateFloat64() >= limit {
		return maxAmount
	}
	return max(0, q.ScaledValue(scale))
}

type cellKey struct {
	flavor   kueue.ResourceFlavorReference
	resource corev1.ResourceName
}

// cell is the quota of one resource in one flavor, at a ClusterQueue or a cohort.
type cell struct {
	// used is, at a cohort, what its children use beyond the quota that they keep to themselves.
	used int64
	// quota is the nominal quota, plus what the children lend.
	quota int64
	// kept is the part of quota that is not lent to the parent.
	kept                         int64
	borrowingLimit, lendingLimit int64
	parent                       *cell
	key                          cellKey
	format                       resource.Format
	// holder is the job for which the room here is being saved.
	holder *job
}

func (c *cell) add(amount int64) {
	for ; c != nil && amount != 0; c = c.parent {
		before := max(0, c.used-c.kept)
		c.used += amount
		amount = max(0, c.used-c.kept) - before
	}
}

// available is negative when more is in use than there is.
func (c *cell) available() int64 {
	if c.parent == nil {
		return c.quota - c.used
	}
	return min(max(0, c.kept-c.used)+c.parent.available(), c.quota+c.borrowingLimit-c.used)
}

// potential is what would be available if nothing ran in the whole cohort.
func (c *cell) potential() int64 {
	if c.parent == nil {
		return c.quota
	}
	return min(c.kept+c.parent.potential(), c.quota+c.borrowingLimit)
}

// drained is what the queue can count on once its own work has ended.
func (c *cell) drained() int64 {
	return max(c.quota, c.available()+c.used)
}

// node is a ClusterQueue or a cohort.
type node struct {
	parent *node
	cells  map[cellKey]*cell
}

func (n *node) cell(key cellKey) *cell {
	c := n.cells[key]
	if c == nil {
		c = &cell{key: key, borrowingLimit: unlimited, lendingLimit: unlimited}
		if n.parent != nil {
			c.parent = n.parent.cell(key)
		}
		n.cells[key] = c
	}
	return c
}

// declare adds the node's own quotas, and passes up what it lends.
func (n *node) declare(groups []kueue.ResourceGroup) {
	for _, group := range groups {
		for _, flavor := range group.Flavors {
			for _, r := range flavor.Resources {
				c := n.cell(cellKey{flavor.Name, r.Name})
				c.format = r.NominalQuota.Format
				if r.BorrowingLimit != nil {
					c.borrowingLimit = amountOf(r.Name, *r.BorrowingLimit)
				}
				if r.LendingLimit != nil {
					c.lendingLimit = amountOf(r.Name, *r.LendingLimit)
				}
				for amount := amountOf(r.Name, r.NominalQuota); c != nil; c = c.parent {
					lent := c.quota - c.kept
					c.quota += amount
					c.kept = max(0, c.quota-c.lendingLimit)
					amount = c.quota - c.kept - lent
				}
			}
		}
	}
}

// queue is a ClusterQueue.
type queue struct {
	node
	*kueue.ClusterQueue
	tree *tree
	// cyclic is set when its cohorts form a cycle, which stops Kueue from admitting.
	cyclic bool
	// holdings are in the order in which Kueue would preempt them.
	holdings []*holding
	// foreign counts, by priority, the waiting Workloads that are not our offers.
	foreign map[int32]int
}

// tree is the ClusterQueues that can borrow from each other.
type tree struct {
	queues  []*queue
	foreign int
}

// setup is a worker's Queues, indexed.
type setup struct {
	queues  map[kueue.ClusterQueueReference]*queue
	local   map[types.NamespacedName]*kueue.LocalQueue
	flavors map[kueue.ResourceFlavorReference]*kueue.ResourceFlavor
}

func newSetup(in *Queues) setup {
	if in == nil {
		return setup{}
	}
	s := setup{
		queues:  map[kueue.ClusterQueueReference]*queue{},
		local:   map[types.NamespacedName]*kueue.LocalQueue{},
		flavors: map[kueue.ResourceFlavorReference]*kueue.ResourceFlavor{},
	}
	for _, lq := range in.LocalQueues {
		s.local[types.NamespacedName{Namespace: lq.Namespace, Name: lq.Name}] = lq
	}
	for _, f := range in.Flavors {
		s.flavors[kueue.ResourceFlavorReference(f.Name)] = f
	}
	cohorts := cohortSet{}
	for _, c := range in.Cohorts {
		cohorts.get(kueue.CohortReference(c.Name)).parent = cohorts.get(c.Spec.ParentName)
	}
	// Parents first, since a cell's limits must be known before its children lend to it.
	for _, c := range slices.SortedFunc(slices.Values(in.Cohorts), func(a, b *kueue.Cohort) int {
		return cmp.Compare(cohorts.depth(a.Name), cohorts.depth(b.Name))
	}) {
		if cohorts.depth(c.Name) <= len(cohorts) {
			cohorts[kueue.CohortReference(c.Name)].declare(c.Spec.ResourceGroups)
		}
	}
	trees := map[*node]*tree{}
	for _, cq := range slices.SortedFunc(slices.Values(in.ClusterQueues), func(a, b *kueue.ClusterQueue) int {
		return cmp.Compare(a.Name, b.Name)
	}) {
		q := &queue{node: node{cells: map[cellKey]*cell{}}, ClusterQueue: cq, foreign: map[int32]int{}}
		if q.cyclic = cohorts.depth(string(cq.Spec.CohortName)) > len(cohorts); !q.cyclic {
			q.parent = cohorts.get(cq.Spec.CohortName)
		}
		q.declare(cq.Spec.ResourceGroups)
		root := &q.node
		for root.parent != nil {
			root = root.parent
		}
		if trees[root] == nil {
			trees[root] = &tree{}
		}
		q.tree = trees[root]
		q.tree.queues = append(q.tree.queues, q)
		s.queues[kueue.ClusterQueueReference(cq.Name)] = q
	}
	return s
}

// cohortSet creates cohorts on demand, as naming one is enough to make it exist.
type cohortSet map[kueue.CohortReference]*node

func (s cohortSet) get(name kueue.CohortReference) *node {
	if name != "" && s[name] == nil {
		s[name] = &node{cells: map[cellKey]*cell{}}
	}
	return s[name]
}

// depth exceeds len(s) for a cohort in or under a cycle.
func (s cohortSet) depth(name string) int {
	depth := 0
	for n := s[kueue.CohortReference(name)]; n != nil && depth <= len(s); n = n.parent {
		depth++
	}
	return depth
}

func (q *queue) strict() bool { return q.Spec.QueueingStrategy == kueue.StrictFIFO }

// sharesFairly tells whether the worker orders this queue's Workloads by their LocalQueues' past usage.
func (q *queue) sharesFairly() bool {
	return q.Spec.AdmissionScope != nil && q.Spec.AdmissionScope.AdmissionMode == kueue.UsageBasedAdmissionFairSharing
}

// blocks tells whether a new offer would stand behind somebody else's waiting Workload.
func (q *queue) blocks(priority int32) bool {
	if q.tree.foreign == 0 || !q.strict() {
		return false
	}
	for p := range q.foreign {
		if p >= priority {
			return true
		}
	}
	return false
}

func (q *queue) borrows() bool {
	for _, c := range q.cells {
		if c.used > c.quota {
			return true
		}
	}
	return false
}
