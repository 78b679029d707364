package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	maxExplanation = 990
	maxReason      = 300
	// maxNames is how many workers are named for one reason.
	maxNames = 3
)

// why is one worker's reason. Its brief form has no amounts, so that more workers share it.
type why struct{ full, brief string }

func plain(text string) why { return why{text, text} }

func (s *state) explain(id string) string {
	j := s.jobs[id]
	if j == nil {
		return ""
	}
	options := s.optionsOf(j.profile)
	switch {
	case j.profile.invalid != nil:
		return shorten(j.profile.invalid.Error(), maxExplanation)
	case j.nomination.Waiting == ReasonExternal:
		return fmt.Sprintf("waiting for the dispatcher %q to set status.nominatedClusterNames", shorten(s.opts.DispatcherName, maxReason))
	case len(options) == 0:
		return fmt.Sprintf("AdmissionCheck %q has no workers; list some in its MultiKueueConfig", j.Pool)
	case j.Pinned != "" && !slices.Contains(j.profile.pool.Workers, j.Pinned):
		return fmt.Sprintf("%s: the job may only run there, but it is not in the MultiKueueConfig", j.Pinned)
	}
	reached := map[*option]bool{}
	for o, is := range s.eligible(j) {
		reached[o] = is
	}
	var full, brief reasons
	// The worker that has the offer comes first, so that it is never cut off.
	for _, offered := range []bool{true, false} {
		for i := range options {
			if o := &options[i]; (o.worker == j.at) == offered {
				reason := s.whyNot(j, o, reached)
				full.add(reason.full, o.worker.Name)
				brief.add(reason.brief, o.worker.Name)
			}
		}
	}
	if text, whole := full.text(); whole {
		return text
	}
	text, _ := brief.text()
	return text
}

func (s *state) whyNot(j *job, o *option, reached map[*option]bool) why {
	w, g := o.worker, j.class.group
	offer := w.offer(j)
	refusal, refused := j.Refusals[w.Name]
	isReached, eligible := reached[o]
	switch {
	case j.Pinned != "" && j.Pinned != w.Name:
		return plain("the job may only run on " + j.Pinned)
	case o.barred != "" || o.paused != "":
		return plain(cmp.Or(o.barred, o.paused))
	case refused:
		return plain(cmp.Or(refusal, "refused the job"))
	case offer.verdict == admitted:
		return plain("admitted")
	case offer.verdict == reserved:
		return plain("quota is reserved, waiting for the worker's admission checks")
	case offer.verdict == preempting:
		return plain("waiting for preempted jobs to leave")
	case !o.open:
		return plain(cmp.Or(o.unfit, o.stopped))
	case !o.couldHold(j.class.demand):
		return o.lack(j.class.least, atBest)
	case j.phase == direct && !slices.Contains(j.targets, w.Name):
		return plain("not nominated")
	case j.phase != direct && !eligible:
		return plain("the job's other Pods run on another cluster")
	case j.phase != direct && !isReached:
		return plain(fmt.Sprintf("later in the order, which opens one more cluster every %s", g.profile.pool.OverflowAfter))
	case j.phase == placed && j.at == w && w.doubts[j.class.shape] == nil:
		return plain("offered")
	case j.promises == nil && o.fit(j.class.least, atOnce, nil) == noRoom:
		return o.lack(j.class.least, atOnce)
	case offer.message != "":
		return plain(offer.message)
	case w.doubts[j.class.shape] != nil:
		return plain(w.doubts[j.class.shape].message)
	case j.at == w || j.phase == direct:
		return plain("offered")
	case j.phase == placed:
		return plain("not chosen")
	default:
		return plain("other jobs are ahead in the queue")
	}
}

// lack names the first resource that is short, in the flavor that comes closest.
func (o *option) lack(amounts []int64, h horizon) why {
	var claims []claim
	for _, n := range o.needs {
		var closest []claim
		var scarce *cell
		least := 0.0
		for _, cells := range n.flavors {
			candidate := n.claim(slices.Clone(claims), cells, amounts)
			var worst *cell
			missing := 0.0
			for _, c := range cells {
				if total := claimed(candidate, c); total > h.room(c) {
					if m := float64(total-h.room(c)) / float64(max(total, 1)); m > missing {
						worst, missing = c, m
					}
				}
			}
			if closest == nil || missing < least {
				closest, scarce, least = candidate, worst, missing
			}
		}
		if claims = closest; scarce == nil {
			continue
		}
		needs := fmt.Sprintf("needs %s %s", scarce.quantity(claimed(claims, scarce)), scarce.key.resource)
		if len(n.flavors) > 1 {
			needs += fmt.Sprintf(" in flavor %q", scarce.key.flavor)
		}
		most := scarce.quantity(scarce.potential())
		if h == atBest {
			return why{fmt.Sprintf("%s, but its queue holds at most %s", needs, most), needs + ", more than its queue holds"}
		}
		return why{fmt.Sprintf("%s, %s of %s free", needs, scarce.quantity(max(0, scarce.available())), most), needs + ", not enough free"}
	}
	return plain("needs more than its cohort has free")
}

func (c *cell) quantity(amount int64) string {
	if c.key.resource == corev1.ResourceCPU {
		return resource.NewMilliQuantity(amount, resource.DecimalSI).String()
	}
	return resource.NewQuantity(amount, cmp.Or(c.format, resource.DecimalSI)).String()
}

// reasons groups workers by reason, in order of first appearance.
type reasons struct {
	order   []string
	workers map[string][]string
}

func (r *reasons) add(reason, worker string) {
	if r.workers == nil {
		r.workers = map[string][]string{}
	}
	if reason = shorten(reason, maxReason); r.workers[reason] == nil {
		r.order = append(r.order, reason)
	}
	r.workers[reason] = append(r.workers[reason], worker)
}

// text tells too whether every reason found a place.
func (r *reasons) text() (string, bool) {
	const tail = len("; and 100000 more workers")
	var lines []string
	length, omitted := 0, 0
	for _, reason := range r.order {
		workers := r.workers[reason]
		names := shorten(strings.Join(workers[:min(len(workers), maxNames)], ", "), maxReason)
		if len(workers) > maxNames {
			names += fmt.Sprintf(" and %d more", len(workers)-maxNames)
		}
		line := names + ": " + reason
		if length += len(line) + len("; "); length > maxExplanation-tail {
			omitted += len(workers)
		} else {
			lines = append(lines, line)
		}
	}
	if omitted > 0 {
		lines = append(lines, fmt.Sprintf("and %d more workers", omitted))
	}
	return strings.Join(lines, "; "), omitted == 0
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len("...")], "") + "..."
}
