package api

// Conditions on an AdmissionCheck, beside Kueue's Active.
const (
	// DispatchingCondition is False while the dispatcher stands back. Its message says why, and how to mend it.
	DispatchingCondition = Group + "/Dispatching"
	// ConfigValidCondition is False while the MultiKueueConfig, or an annotation on it, cannot be used.
	ConfigValidCondition = Group + "/ConfigValid"
)

// The reasons of DispatchingCondition.
const (
	// SoleDispatcher goes with the status True.
	SoleDispatcher = "SoleDispatcher"
	// BuiltInControllerRunning means that Kueue's own MultiKueue controller was seen at work.
	BuiltInControllerRunning = "BuiltInControllerRunning"
	// KueueNotResponding means that Kueue is down, so that its silence proves nothing.
	KueueNotResponding = "KueueNotResponding"
)

// ProbeCheck is the short-lived AdmissionCheck by which the dispatcher finds out whether the
// built-in controller runs. No queue uses it.
const ProbeCheck = "multikueue-dispatcher-probe"
