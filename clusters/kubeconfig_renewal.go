package clusters

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

// followRenewals makes the credentials outlast their token, if the Secret says that it is renewed.
// A reconnect for each token would list the worker anew, and hold up its jobs meanwhile.
func followRenewals(secrets client.Reader, secret *corev1.Secret, credentials *Credentials) {
	token := secret.Data[api.RenewedTokenKey]
	if len(token) == 0 || string(token) != credentials.Config.BearerToken {
		return
	}
	key, rest := client.ObjectKeyFromObject(secret), withoutToken(secret)
	credentials.Fingerprint = fmt.Sprintf("%s %x", key, sha256.Sum256(rest))
	credentials.Config.Wrap(func(next http.RoundTripper) http.RoundTripper { return renewing{next, secrets, key, rest} })
}

func withoutToken(secret *corev1.Secret) []byte {
	return bytes.ReplaceAll(secret.Data[kueue.MultiKueueConfigSecretKey], secret.Data[api.RenewedTokenKey], nil)
}

// renewing sends the token that the cache shows now.
type renewing struct {
	next    http.RoundTripper
	secrets client.Reader
	key     client.ObjectKey
	// rest is the kubeconfig without its token. One server's token must not be sent to another.
	rest []byte
}

func (r renewing) RoundTrip(request *http.Request) (*http.Response, error) {
	var secret corev1.Secret
	// With any other change to the Secret, this connection is about to be replaced.
	if r.secrets.Get(request.Context(), r.key, &secret) == nil && bytes.Equal(withoutToken(&secret), r.rest) {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+string(secret.Data[api.RenewedTokenKey]))
	}
	return r.next.RoundTrip(request)
}
