package adapters

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

var appWrapper = &Kind{
	Framework: "workload.codeflare.dev/appwrapper",
	GVK:       schema.GroupVersionKind{Group: "workload.codeflare.dev", Version: "v1beta2", Kind: "AppWrapper"},
	Resource:  "appwrappers",
	managedBy: "managedBy",
	operator:  "workload.codeflare.dev/appwrapper-controller",
	suspend:   "suspend",
	prepare: func(spec tree, _ *kueue.Workload) {
		for _, component := range spec.each("components") {
			component.drop("podSetInfos")
		}
	},
	result: func(status tree) Result {
		phase := status.text("phase")
		// A failed AppWrapper holds its quota until its resources are gone.
		if phase == "Succeeded" || phase == "Failed" && !status.holds("ResourcesDeployed") {
			return resultAt(phase == "Succeeded", status.condition("QuotaReserved").text("lastTransitionTime"))
		}
		return Result{}
	},
	idle: func(status tree, now time.Time) {
		if status.text("phase") != "" {
			status.set("phase", "Suspended")
		}
		status.withdrawConditions(now, "QuotaReserved", "ResourcesDeployed", "PodsReady")
	},
}
