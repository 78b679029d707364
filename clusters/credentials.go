package clusters

import (
	"context"
	"errors"

	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// Credentials reach one worker.
type Credentials struct {
	Config *rest.Config
	// Fingerprint changes whenever Config does.
	Fingerprint string
}

// Source is one way in which a MultiKueueCluster says how to reach its worker.
type Source interface {
	// Credentials returns nil, and no error, for a cluster that uses another source. An error
	// ends up in a condition, so it must hold nothing secret.
	Credentials(ctx context.Context, cluster *kueue.MultiKueueCluster) (*Credentials, error)
}

// Sources is every source that the service has.
type Sources []Source

// Credentials asks the source that the cluster uses.
func (s Sources) Credentials(ctx context.Context, cluster *kueue.MultiKueueCluster) (*Credentials, error) {
	for _, source := range s {
		if credentials, err := source.Credentials(ctx, cluster); credentials != nil || err != nil {
			return credentials, err
		}
	}
	return nil, &Fault{"BadConfig", errors.New("spec.clusterSource names no source that this service knows")}
}

// Fault is an error with a reason for the Active condition.
type Fault struct {
	Reason string
	Err    error
}

func (f *Fault) Error() string { return f.Err.Error() }
func (f *Fault) Unwrap() error { return f.Err }
