package workers

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
)

func TestRows(t *testing.T) {
	active := metav1.Condition{Type: "Active", Status: metav1.ConditionTrue}
	for want, worker := range map[string]v1alpha1.Worker{
		"[[w {Active 32} 3 1 Job,Pod,+2 █████░░░░░ 1500m/3 cpu] [     ██████████ 9/8 gpu]]": {
			Conditions: []metav1.Condition{active}, Running: 3, Waiting: 1, Kinds: []string{"Job", "Pod", "RayJob", "MPIJob"},
			Quota: []v1alpha1.Quota{
				{Resource: "cpu", Used: resource.MustParse("1500m"), Total: resource.MustParse("3")},
				{Resource: "gpu", Used: resource.MustParse("9"), Total: resource.MustParse("8")},
			},
		},
		"[[w {Active,Incomplete,Draining 33} 0 0 <none> <none>]]": {
			Conditions: []metav1.Condition{active, {Type: api.ServesAllCondition, Status: metav1.ConditionFalse}}, Cordoned: true, Draining: true,
		},
		"[[w {Inactive,Cordoned 31} 2 ? ? ?]]": {
			Conditions: []metav1.Condition{{Type: "Active", Status: metav1.ConditionFalse}, {Type: api.ServesAllCondition, Status: metav1.ConditionFalse}},
			Cordoned:   true, Running: 2, Error: "away",
		},
	} {
		worker.Name = "w"
		if got := fmt.Sprint(rows(&worker, false)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
