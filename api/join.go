package api

// JoinedAnnotation is on a MultiKueueCluster and a Secret that kubectl multikueue join has
// written. It holds the UID of the worker's kube-system namespace, which tells clusters apart.
const JoinedAnnotation = Group + "/joined-cluster"
