package apiserver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"path"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/multikueue-dev/dispatcher/api"
)

// frontProxyConfigMap is where the API server publishes how it identifies itself and its callers.
const frontProxyConfigMap = "extension-apiserver-authentication"

// AskForClientCertificate lets the API server prove that it is the one that names the caller.
// Webhook calls need no certificate, so it is verified per request and not in the handshake.
func AskForClientCertificate(c *tls.Config) { c.ClientAuth = tls.RequestClientCert }

// permission is what a caller needs, in the namespace of the request.
type permission struct{ verb, group, resource, subresource string }

// podLogs is the same permission as for a Pod that runs on the management cluster.
var podLogs = permission{verb: "get", resource: "pods", subresource: "log"}

func own(verb, resource, subresource string) permission {
	return permission{verb, api.Group, resource, subresource}
}

// access has the management cluster decide who may see what.
type access struct {
	authenticator authenticator.Request
	authorizer    authorizer.Authorizer
	// knowsFrontProxy is false until frontProxyConfigMap has been read.
	knowsFrontProxy wait.ConditionWithContextFunc
}

func newAccess(mgr manager.Manager) (*access, error) {
	clients, err := kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	ca, err := dynamiccertificates.NewDynamicCAFromConfigMapController("front-proxy", metav1.NamespaceSystem, frontProxyConfigMap, "requestheader-client-ca-file", clients)
	if err != nil {
		return nil, err
	}
	headers := headerrequest.NewRequestHeaderAuthRequestController(frontProxyConfigMap, metav1.NamespaceSystem, clients,
		"requestheader-username-headers", "requestheader-uid-headers", "requestheader-group-headers",
		"requestheader-extra-headers-prefix", "requestheader-allowed-names")
	type current = headerrequest.StringSliceProviderFunc
	a := &access{authenticator: headerrequest.NewDynamicVerifyOptionsSecure(ca.VerifyOptions, current(headers.AllowedClientNames),
		current(headers.UsernameHeaders), current(headers.UIDHeaders), current(headers.GroupHeaders), current(headers.ExtraHeaderPrefixes))}
	a.knowsFrontProxy = func(context.Context) (bool, error) {
		return len(ca.CurrentCABundleContent()) > 0 && len(headers.UsernameHeaders()) > 0, nil
	}
	// A refusal is not cached, so a permission works as soon as it is granted.
	a.authorizer, err = authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: clients.AuthorizationV1(),
		AllowCacheTTL:             5 * time.Second,
		WebhookRetryBackoff:       &wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Steps: 3},
	}.New()
	return a, errors.Join(err,
		mgr.Add(onEveryReplica(func(ctx context.Context) { ca.Run(ctx, 1) })),
		mgr.Add(onEveryReplica(func(ctx context.Context) { headers.Run(ctx, 1) })))
}

// guard passes on the requests of callers who have the permission, with the caller in their context.
func (a *access) guard(needs permission, next handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		// Readiness does not wait for this: on a cluster without aggregation, the webhooks must serve all the same.
		if wait.PollUntilContextTimeout(r.Context(), 20*time.Millisecond, 5*time.Second, true, a.knowsFrontProxy) != nil {
			return apierrors.NewServiceUnavailable("the dispatcher has not read the API server's identity from the ConfigMap kube-system/" + frontProxyConfigMap)
		}
		caller, ok, err := a.authenticator.AuthenticateRequest(r)
		if err != nil || !ok {
			return apierrors.NewUnauthorized("this API answers only through the management cluster's API server")
		}
		ctx, namespace := request.WithUser(r.Context(), caller.User), r.PathValue("namespace")
		name := r.PathValue("name")
		if needs == podLogs {
			name = ""
		}
		allowed, err := a.allows(ctx, needs, namespace, name)
		if err != nil {
			return err
		}
		if allowed {
			return next(w, r.WithContext(ctx))
		}
		scope := "at the cluster scope"
		if namespace != "" {
			scope = fmt.Sprintf("in the namespace %q", namespace)
		}
		resource := schema.GroupResource{Group: needs.group, Resource: path.Join(needs.resource, needs.subresource)}
		return apierrors.NewForbidden(resource, name, fmt.Errorf("the user %q cannot %s %s %s", caller.User.GetName(), needs.verb, resource, scope))
	}
}

// allows asks about the caller in ctx.
func (a *access) allows(ctx context.Context, p permission, namespace, name string) (bool, error) {
	caller, _ := request.UserFrom(ctx)
	decision, _, err := a.authorizer.Authorize(ctx, authorizer.AttributesRecord{
		User: caller, ResourceRequest: true, Namespace: namespace, Name: name,
		Verb: p.verb, APIGroup: p.group, Resource: p.resource, Subresource: p.subresource,
	})
	if err != nil {
		return false, fmt.Errorf("asking the management cluster about the caller: %v", err) //nolint:errorlint // its status is not the caller's
	}
	return decision == authorizer.DecisionAllow, nil
}

type onEveryReplica func(context.Context)

func (onEveryReplica) NeedLeaderElection() bool { return false }

func (run onEveryReplica) Start(ctx context.Context) error {
	run(ctx)
	return nil
}
