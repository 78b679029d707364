package sandbox

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// Register makes a worker known to this management cluster, or gives it another kubeconfig. The
// MultiKueueCluster and its Secret both get the given name.
func (c *Cluster) Register(ctx context.Context, name string, kubeconfig []byte) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name}}
	if _, err := controllerutil.CreateOrPatch(ctx, c, secret, func() error {
		secret.Data = map[string][]byte{kueue.MultiKueueConfigSecretKey: kubeconfig}
		return nil
	}); err != nil {
		return err
	}
	cluster := &kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := controllerutil.CreateOrPatch(ctx, c, cluster, func() error {
		cluster.Spec.ClusterSource = kueue.ClusterSource{KubeConfig: &kueue.KubeConfig{LocationType: kueue.SecretLocationType, Location: name}}
		return nil
	})
	return err
}

// CreateCheck creates a MultiKueueConfig over the workers, and its AdmissionCheck, under one name.
func (c *Cluster) CreateCheck(ctx context.Context, name string, workers ...*Cluster) error {
	config := &kueue.MultiKueueConfig{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, worker := range workers {
		config.Spec.Clusters = append(config.Spec.Clusters, worker.Name)
	}
	if err := c.Create(ctx, config); err != nil {
		return err
	}
	return c.Create(ctx, &kueue.AdmissionCheck{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.AdmissionCheckSpec{
		ControllerName: kueue.MultiKueueControllerName,
		Parameters:     &kueue.AdmissionCheckParametersReference{APIGroup: kueue.SchemeGroupVersion.Group, Kind: "MultiKueueConfig", Name: name},
	}})
}
