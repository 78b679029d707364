package api

// On a service whose rollout waits for quota, after it was given its first queue name.
const (
	// AdoptionLabel is AdoptionHeld while the old Pods are kept. Setting AdoptionReleased lets the rollout go.
	AdoptionLabel    = Group + "/adoption"
	AdoptionHeld     = "held"
	AdoptionReleased = "released"
	// HeldStrategyAnnotation keeps the service's own update strategy, as JSON, until it is put back.
	HeldStrategyAnnotation = Group + "/held-strategy"
	// AdoptionGate is the scheduling gate that keeps a Recreate Deployment's new Pods behind its old ones.
	AdoptionGate = Group + "/adoption"
)
