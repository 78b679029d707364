package identity

import (
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/multikueue-dev/dispatcher/config"
)

// RequestToken returns a new token and the life that the worker granted, which may be less than was asked for.
func (id Identity) RequestToken(ctx context.Context, admin client.Client, life time.Duration) (string, time.Duration, error) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: id.Namespace, Name: id.ServiceAccount()}}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(life.Seconds()))}}
	if err := admin.SubResource("token").Create(ctx, account, request); err != nil {
		return "", 0, fmt.Errorf("a token for ServiceAccount %s/%s: %w", account.Namespace, account.Name, err)
	}
	// Both times are the worker's, so its clock need not agree with ours.
	if issued := request.CreationTimestamp; !issued.IsZero() {
		life = min(life, request.Status.ExpirationTimestamp.Sub(issued.Time))
	}
	return request.Status.Token, life, nil
}

// StoredToken waits, until ctx ends, for the worker to fill the Secret that TokenSecret asks for.
func (id Identity) StoredToken(ctx context.Context, admin client.Client) (string, error) {
	secret := id.tokenSecret()
	err := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		err := admin.Get(ctx, client.ObjectKeyFromObject(secret), secret)
		return len(secret.Data[corev1.ServiceAccountTokenKey]) > 0, err
	})
	if err != nil {
		return "", fmt.Errorf("waiting for the worker to put a token in Secret %s/%s: %w", secret.Namespace, secret.Name, err)
	}
	return string(secret.Data[corev1.ServiceAccountTokenKey]), nil
}

func (id Identity) tokenSecret() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: id.Namespace, Name: id.ServiceAccount() + "-token"}}
}

// Kubeconfig holds the token, and of the server only how to reach and verify it. The CA must be inline.
func Kubeconfig(server *clientcmdapi.Cluster, token string) ([]byte, error) {
	return clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"worker": {
			Server:                   server.Server,
			CertificateAuthorityData: server.CertificateAuthorityData,
			TLSServerName:            server.TLSServerName,
			ProxyURL:                 server.ProxyURL,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{config.Name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"worker": {Cluster: "worker", AuthInfo: config.Name}},
		CurrentContext: "worker",
	})
}
