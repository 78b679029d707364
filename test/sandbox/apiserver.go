package sandbox

import (
	"context"
	"fmt"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/multikueue-dev/dispatcher/test/sandbox/tools"
)

func (c *Cluster) startAPIServer(ctx context.Context, options ClusterOptions) (err error) {
	binary := options.APIServerBinary
	if binary == "" {
		if binary, err = tools.APIServer.Path(ctx, c.fleet.progress); err != nil {
			return err
		}
	}
	var tokens []byte
	for user, token := range c.tokens {
		tokens = fmt.Appendf(tokens, "%s,%s,%[2]s,system:masters\n", token, user)
	}
	if err := writeFile(c.path("tokens.csv"), tokens); err != nil {
		return err
	}
	if err := c.writeAuditPolicy(options.AuditedUsers); err != nil {
		return err
	}

	port := freePort()
	if c.Link, err = newRelay(port.address()); err != nil {
		return err
	}
	c.fleet.onStop(c.Link.close)
	c.Config = &rest.Config{
		Host: "https://" + port.address(), BearerToken: c.tokens[AdminUser], QPS: -1,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.fleet.CA()}, WarningHandler: rest.NoWarnings{},
	}
	if c.WithWatch, err = client.NewWithWatch(c.Config, client.Options{Scheme: Scheme}); err != nil {
		return err
	}
	return c.APIServer.replace(ctx, command{binary: binary, args: c.apiServerArgs(port), env: serverEnv, readyURL: c.Config.Host + "/readyz"})
}

func (c *Cluster) apiServerArgs(port port) []string {
	pki := c.fleet.pkiPath
	return []string{
		"--etcd-servers=" + c.fleet.etcdURL, "--etcd-prefix=/" + c.Name,
		"--bind-address=" + loopback, "--advertise-address=" + loopback, "--secure-port=" + port.String(),
		"--tls-cert-file=" + pki("tls.crt"), "--tls-private-key-file=" + pki("tls.key"), "--client-ca-file=" + pki("ca.crt"),
		"--authorization-mode=RBAC", "--token-auth-file=" + c.path("tokens.csv"),
		"--service-account-issuer=https://" + c.Name + ".invalid",
		"--service-account-key-file=" + pki("service-accounts.key"), "--service-account-signing-key-file=" + pki("service-accounts.key"),
		"--service-cluster-ip-range=10.96.0.0/16", "--endpoint-reconciler-type=none",
		"--audit-policy-file=" + c.path("audit-policy.yaml"), "--audit-log-path=" + c.path("audit.log"), "--audit-log-maxsize=0",

		// Aggregated APIs.
		"--requestheader-client-ca-file=" + pki("front-proxy-ca.crt"), "--requestheader-allowed-names=" + frontProxyName,
		"--requestheader-username-headers=X-Remote-User", "--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--proxy-client-cert-file=" + pki(frontProxyName+".crt"), "--proxy-client-key-file=" + pki(frontProxyName+".key"),

		// KWOK serves the logs of Pods. No controller would lift the taint from a new node.
		"--kubelet-preferred-address-types=InternalIP", "--kubelet-certificate-authority=" + pki("ca.crt"),
		"--disable-admission-plugins=TaintNodesByCondition",

		// Work that a local fleet can do without.
		"--enable-priority-and-fairness=false", "--max-requests-inflight=0", "--max-mutating-requests-inflight=0",
		"--runtime-config=flowcontrol.apiserver.k8s.io/v1=false,certificates.k8s.io/v1=false,autoscaling/v2=false",
		"--etcd-count-metric-poll-period=0", "--etcd-db-metric-poll-interval=0", "--profiling=false",
	}
}

// RestartAPIServer kills the API server, and returns when it serves again.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	c.restarting.Store(true)
	defer c.restarting.Store(false)
	c.APIServer.Kill()
	return c.APIServer.Start(ctx)
}
