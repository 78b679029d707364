package api

// Group prefixes every name of our own.
const Group = "multikueue.dev"

// CapacityDispatcher is the default multiKueue.dispatcherName.
const CapacityDispatcher = Group + "/capacity"

// On copies at a worker.
const (
	// MainWorkloadUIDLabel holds the UID of the management Workload.
	MainWorkloadUIDLabel = "kueue.x-k8s.io/multikueue-main-workload-uid"
	// MainJobUIDAnnotation holds the UID of the management job. A Workload's copy lacks it
	// when the Workload has no single job, as a Pod group's has not.
	MainJobUIDAnnotation = Group + "/main-job-uid"
	// SpecHashAnnotation identifies the management spec that a copy was last given. The
	// copy's own spec cannot tell, since the worker defaults and mutates it.
	SpecHashAnnotation = Group + "/spec-hash"
	// SiblingsAnnotation names the Deployment of a Pod's Workload, so that running siblings count in placement.
	SiblingsAnnotation = Group + "/siblings"
)

// Annotations that users put on jobs.
const (
	// RequiredClustersAnnotation is a comma-separated list of MultiKueueCluster names.
	RequiredClustersAnnotation = Group + "/required-clusters"
	// RequiredClusterSelectorAnnotation is a label selector in kubectl's syntax.
	RequiredClusterSelectorAnnotation = Group + "/required-cluster-selector"
	// PreferredClustersAnnotation is a comma-separated list of MultiKueueCluster names.
	PreferredClustersAnnotation = Group + "/preferred-clusters"
	// PreferredClusterSelectorAnnotation is a label selector in kubectl's syntax.
	PreferredClusterSelectorAnnotation = Group + "/preferred-cluster-selector"

	// MoveAnnotation says whether a job that has started on one worker may start on another.
	MoveAnnotation = Group + "/move"
	MoveNever      = "never"
	MoveAllowed    = "allowed"

	// PodPlacementAnnotation, on a Deployment or its Pod template, relates its Pods' workers.
	PodPlacementAnnotation = Group + "/pod-placement"
	PodPlacementTogether   = "together"
	PodPlacementSpread     = "spread"

	// MoveToWorkerAnnotation, set to "true", lets a running service join a multi-cluster queue.
	MoveToWorkerAnnotation = Group + "/move-to-worker"
)

// Annotations that admins put on a MultiKueueCluster, with the value "true".
const (
	// CordonAnnotation keeps new jobs away.
	CordonAnnotation = Group + "/cordon"
	// DrainAnnotation also hands back the jobs that run there.
	DrainAnnotation = Group + "/drain"
	// ClusterIDAnnotation tells apart workers that were cloned from one snapshot.
	ClusterIDAnnotation = Group + "/cluster-id"
)

// Annotations that admins put on a MultiKueueConfig.
const (
	// PolicyAnnotation chooses among workers that have equal room: spread, pack or ordered.
	PolicyAnnotation = Group + "/policy"
	// OverflowAfterAnnotation is how long the ordered policy waits before it takes the next cluster.
	OverflowAfterAnnotation = Group + "/overflow-after"
	// ClusterSelectorAnnotation adds the MultiKueueClusters that match it to spec.clusters.
	ClusterSelectorAnnotation = Group + "/cluster-selector"
)

// ClusterFinalizer keeps a deleted MultiKueueCluster until its jobs are handed back.
const ClusterFinalizer = Group + "/drain"

// Conditions on a MultiKueueCluster, beside Kueue's Active.
const (
	// ServesAllCondition is False while the worker lacks a CRD or a permission, which its message names.
	ServesAllCondition = Group + "/ServesAll"
	// DrainedCondition stands while the cluster is drained or deleted, and is True once no job is left.
	DrainedCondition = Group + "/Drained"
	// SoleNameCondition is False when another MultiKueueCluster stands for the same worker.
	SoleNameCondition = Group + "/SoleName"
)

// Conditions on a management Workload.
const (
	// PlacedCondition is the record of the job's worker. See Placement.
	PlacedCondition = Group + "/Placed"
	// PreemptedCondition describes the last preemption on a worker, and outlasts requeueing.
	PreemptedCondition = Group + "/PreemptedOnWorker"
)

// IdentityLabel marks the objects of the dispatcher's identity on a worker. Its value is the origin.
const IdentityLabel = Group + "/identity-of"

// JoinedAnnotation is on a MultiKueueCluster and a Secret that kubectl multikueue join has
// written. It holds the UID of the worker's kube-system namespace, which tells clusters apart.
const JoinedAnnotation = Group + "/joined-cluster"

// QuotaSharesAnnotation records each worker's part, as JSON, on a ClusterQueue whose quota is automated.
const QuotaSharesAnnotation = Group + "/quota-shares"
