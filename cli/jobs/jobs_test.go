package jobs

import (
	"bytes"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
	"github.com/multikueue-dev/dispatcher/cli/display"
)

func TestWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ago := func(seconds int) metav1.Time {
			return metav1.NewTime(time.Now().Add(-time.Duration(seconds) * time.Second))
		}
		event := func(seconds int, reason, message string) corev1.Event {
			return corev1.Event{LastTimestamp: ago(seconds), Reason: reason, Message: message}
		}
		d := &v1alpha1.Dispatch{
			ObjectMeta: metav1.ObjectMeta{CreationTimestamp: ago(60)},
			Job:        v1alpha1.Job{Kind: v1alpha1.PodGroup, Name: "sweep"}, State: v1alpha1.Waiting, Message: "now",
			Reasons:    []v1alpha1.WorkerReason{{Workers: "a, b", Reason: "full"}, {Workers: "c", Reason: "refused: \x1b[2J\nforged"}},
			Preemption: &v1alpha1.Preemption{Time: ago(10), Message: "UIDs", By: &v1alpha1.Preemptor{Namespace: "team", Job: v1alpha1.Job{Kind: "Job", Name: "urgent"}}},
			Timeline:   []v1alpha1.Step{{Time: ago(60), What: "Submitted", Message: "To q"}, {Time: ago(10), What: "QuotaReserved", Message: "again"}},
		}
		d.Timeline = withEvents(d, []corev1.Event{
			event(90, "Admitted", "a namesake"), event(9, "QuotaReserved", "told by the condition"), event(5, "Waiting", "now"),
			event(10, "Preempted", "on a"), event(10, "Evicted", `Due to "check" (on a)`), event(60, "QuotaReserved", "first"),
		})
		var out bytes.Buffer
		g := NewWithT(t)
		g.Expect(tell(display.New(&out), d, false)).To(Succeed())
		g.Expect(out.String()).To(Equal(`podgroup/sweep: Waiting for a worker
  a, b   full
  c      refused: \x1b[2J\nforged

Preempted 10s ago by job/urgent in the namespace team
  UIDs

Timeline:
  60s ago   Submitted       To q
  60s ago   QuotaReserved   first
  10s ago   Preempted       on a
  10s ago   QuotaReserved   again
`))
	})
}

func TestAJobThatLeavesTheWatchedWorkerIsNotCalledDeleted(t *testing.T) {
	on := func(worker, name string) v1alpha1.Dispatch {
		return v1alpha1.Dispatch{ObjectMeta: metav1.ObjectMeta{Name: name}, Cluster: worker, State: v1alpha1.Running}
	}
	g, filter := NewWithT(t), workerFilter{worker: "a"}
	g.Expect(filter.keep([]v1alpha1.Dispatch{on("a", "stays"), on("b", "moved")})).To(ConsistOf(on("a", "stays")))
	g.Expect(filter.gone(on("a", "moved"))).To(Equal(on("b", "moved")))
	g.Expect(filter.gone(on("a", "deleted")).State).To(BeEquivalentTo("Deleted"))
}

func TestMostTelling(t *testing.T) {
	pod := func(name, phase string, leads bool) remotePod {
		return remotePod{Pod: v1alpha1.Pod{Name: name, Phase: phase, Leads: leads}}
	}
	for _, pods := range [][]remotePod{
		{pod("wanted", "Running", false), pod("second", "Running", false)},
		{pod("earlier attempt", "Failed", false), pod("wanted", "Running", false)},
		{pod("worker", "Running", false), pod("wanted", "Failed", true)},
		{pod("launcher without a log", "Pending", true), pod("wanted", "Running", false)},
	} {
		NewWithT(t).Expect(mostTelling(pods).Name).To(Equal("wanted"))
	}
}

func TestCopyLinesLosesNothing(t *testing.T) {
	g, long := NewWithT(t), strings.Repeat("x", maxLine)
	var out bytes.Buffer
	g.Expect(copyLines(&out, &sync.Mutex{}, "> ", strings.NewReader("a\r\n\n"+long+"y\nno end"))).To(Succeed())
	g.Expect(strings.Replace(out.String(), long, "LONG", 1)).To(Equal("> a\r\n> \n> LONG\n> y\n> no end\n"))
}
