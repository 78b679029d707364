package checks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/placement"
)

// ErrBadConfig is wrapped by PoolOf when the check leads to no MultiKueueConfig.
var ErrBadConfig = errors.New("the check has no MultiKueueConfig")

// Ours reports whether the dispatcher serves the check.
func Ours(check *kueue.AdmissionCheck) bool {
	return check.Spec.ControllerName == kueue.MultiKueueControllerName && check.Name != api.ProbeCheck
}

// PoolOf returns the workers that a check may use. A malformed annotation on its
// MultiKueueConfig counts as absent, and is reported in the check's conditions.
func PoolOf(ctx context.Context, reader client.Reader, check *kueue.AdmissionCheck) (placement.Pool, error) {
	cfg, clusters, err := read(ctx, reader, check)
	if err != nil {
		return placement.Pool{Name: check.Name}, err
	}
	pool, _ := resolve(check.Name, cfg, clusters)
	return pool, nil
}

// read returns shared objects, which must not be changed.
func read(ctx context.Context, reader client.Reader, check *kueue.AdmissionCheck) (*kueue.MultiKueueConfig, []kueue.MultiKueueCluster, error) {
	ref := check.Spec.Parameters
	if ref == nil || ref.APIGroup != kueue.SchemeGroupVersion.Group || ref.Kind != "MultiKueueConfig" {
		return nil, nil, fmt.Errorf("%w: set spec.parameters to apiGroup %s, kind MultiKueueConfig and its name", ErrBadConfig, kueue.SchemeGroupVersion.Group)
	}
	cfg := &kueue.MultiKueueConfig{}
	if err := reader.Get(ctx, client.ObjectKey{Name: ref.Name}, cfg); apierrors.IsNotFound(err) {
		return nil, nil, fmt.Errorf("%w: %q does not exist; create it, or correct spec.parameters.name", ErrBadConfig, ref.Name)
	} else if err != nil {
		return nil, nil, err
	}
	var clusters kueue.MultiKueueClusterList
	err := reader.List(ctx, &clusters, client.UnsafeDisableDeepCopy)
	return cfg, clusters.Items, err
}

func resolve(name string, cfg *kueue.MultiKueueConfig, clusters []kueue.MultiKueueCluster) (pool placement.Pool, faults []string) {
	pool = placement.Pool{Name: name, Workers: slices.Clone(cfg.Spec.Clusters), Policy: placement.Spread}
	annotated := func(key string, apply func(value string) error) {
		if value := strings.TrimSpace(cfg.Annotations[key]); value != "" {
			if err := apply(value); err != nil {
				faults = append(faults, fmt.Sprintf("MultiKueueConfig %q: the annotation %s=%.100q is ignored: %.300s", cfg.Name, key, value, err))
			}
		}
	}
	annotated(api.PolicyAnnotation, func(value string) error {
		if !slices.Contains([]placement.Policy{placement.Spread, placement.Pack, placement.Ordered}, placement.Policy(value)) {
			return errors.New("write spread, pack or ordered")
		}
		pool.Policy = placement.Policy(value)
		return nil
	})
	annotated(api.OverflowAfterAnnotation, func(value string) error {
		wait, err := time.ParseDuration(value)
		switch {
		case err != nil || wait < 0:
			return errors.New("write a duration such as 30s or 5m")
		case pool.Policy != placement.Ordered:
			return fmt.Errorf("it needs %s=ordered", api.PolicyAnnotation)
		}
		pool.OverflowAfter = wait
		return nil
	})
	annotated(api.ClusterSelectorAnnotation, func(value string) error {
		selector, err := labels.Parse(value)
		if err != nil {
			return err
		}
		for i := range clusters {
			if c := &clusters[i]; selector.Matches(labels.Set(c.Labels)) && !slices.Contains(cfg.Spec.Clusters, c.Name) {
				pool.Workers = append(pool.Workers, c.Name)
			}
		}
		slices.Sort(pool.Workers[len(cfg.Spec.Clusters):])
		return nil
	})
	return pool, faults
}
