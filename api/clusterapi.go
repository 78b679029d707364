package api

// On what is made for a Cluster API Cluster.
const (
	// ClusterAPIClusterAnnotation, on a MultiKueueCluster and its Secret, is the Cluster's namespace/name.
	ClusterAPIClusterAnnotation = Group + "/cluster-api-cluster"
	// CopiedLabelsAnnotation lists the keys of a MultiKueueCluster's labels that are its Cluster's.
	CopiedLabelsAnnotation = Group + "/copied-labels"
	// RenewedTokenKey, in a kubeconfig Secret, repeats the kubeconfig's token. It says that the
	// next token will be of the same identity, so that a connection may take it without a break.
	RenewedTokenKey = "renewed-token"
)

// On a Cluster API Cluster.
const (
	// RegisteredCondition is True while the Cluster has a MultiKueueCluster with a fresh token.
	RegisteredCondition = Group + "/Registered"
	// TokenRenewalAnnotation is a duration that shortens the time between two tokens.
	TokenRenewalAnnotation = Group + "/token-renewal-interval"
)
