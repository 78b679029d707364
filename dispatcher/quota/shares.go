package quota

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

// share is one worker's part of a ClusterQueue's quota.
type share struct {
	Quota corev1.ResourceList `json:"quota,omitempty"`
	// Unknown marks a worker that has not been read since automation began. The quota that was
	// found then may include its part.
	Unknown bool `json:"unknown,omitempty"`
	// AwaySince is the clock of workerLostTimeout.
	AwaySince *metav1.Time `json:"awaySince,omitempty"`
}

// shares is the content of api.QuotaSharesAnnotation, by worker.
type shares map[string]share

// sighting is what is known of a worker now. It is the zero value while the worker is being tried.
type sighting struct {
	// quota is nil unless its queues can be read.
	quota corev1.ResourceList
	away  bool
}

// recorded is nil when there is no record, or one that somebody has spoilt.
func recorded(cq *kueue.ClusterQueue) shares {
	var s shares
	if json.Unmarshal([]byte(cq.Annotations[api.QuotaSharesAnnotation]), &s) != nil {
		return nil
	}
	return s
}

// next brings the record up to date with the queue's workers.
func (s shares) next(workers map[string]sighting, now time.Time, lostAfter time.Duration) shares {
	next := shares{}
	for name, seen := range workers {
		last, counted := s[name]
		if s == nil {
			last, counted = share{Unknown: true}, true
		}
		if seen.away && last.AwaySince == nil {
			// The stored time is cut to the second, and must not come out early.
			last.AwaySince = &metav1.Time{Time: now.Truncate(time.Second).Add(time.Second)}
		}
		switch {
		case seen.quota != nil:
			next[name] = share{Quota: seen.quota}
		case counted && (!seen.away || now.Before(last.AwaySince.Add(lostAfter))):
			next[name] = last
		}
	}
	return next
}

// total sums the shares. While one is unknown, no resource falls below its present quota.
func (s shares) total(present []kueue.ResourceQuota) corev1.ResourceList {
	sum, unknown := corev1.ResourceList{}, false
	// In order, since a sum is printed in the units of its first term.
	for _, name := range slices.Sorted(maps.Keys(s)) {
		add(sum, s[name].Quota)
		unknown = unknown || s[name].Unknown
	}
	for _, r := range present {
		if unknown && r.NominalQuota.Cmp(sum[r.Name]) > 0 {
			sum[r.Name] = r.NominalQuota
		}
	}
	return sum
}

func (s shares) away() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(name string) bool { return s[name].AwaySince == nil })
}

func add(sum, more corev1.ResourceList) {
	for name, quantity := range more {
		total := sum[name].DeepCopy()
		total.Add(quantity)
		sum[name] = total
	}
}
