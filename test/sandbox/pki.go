package sandbox

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// frontProxyName is who an API server says it is when it calls an aggregated API.
const frontProxyName = "front-proxy-client"

type keyPair struct {
	cert            *x509.Certificate
	key             crypto.Signer
	certPEM, keyPEM []byte
}

// newPKI returns the fleet's certificates and keys by file name. Every server shares tls.crt.
func newPKI() (map[string][]byte, error) {
	files := map[string][]byte{}
	issued := map[string]*keyPair{}
	for _, c := range []struct {
		name, issuer string
		template     x509.Certificate
	}{
		// Kueue replaces a CA that lacks this name.
		{"ca", "", x509.Certificate{DNSNames: []string{"kueue-ca"}}},
		{"tls", "ca", x509.Certificate{
			DNSNames:    []string{"localhost", "*." + Namespace + ".svc"},
			IPAddresses: []net.IP{net.ParseIP(loopback)},
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		}},
		{"front-proxy-ca", "", x509.Certificate{}},
		{frontProxyName, "front-proxy-ca", x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}},
		{"service-accounts", "ca", x509.Certificate{}},
	} {
		pair, err := issue(c.name, &c.template, issued[c.issuer])
		if err != nil {
			return nil, err
		}
		issued[c.name], files[c.name+".crt"], files[c.name+".key"] = pair, pair.certPEM, pair.keyPEM
	}
	return files, nil
}

// issue signs template. Without an issuer it makes a CA.
func issue(name string, template *x509.Certificate, issuer *keyPair) (*keyPair, error) {
	key, err := newKey(issuer == nil)
	if err != nil {
		return nil, err
	}
	template.Subject = pkix.Name{CommonName: name}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(2, 0, 0)
	template.KeyUsage, template.BasicConstraintsValid = x509.KeyUsageDigitalSignature, true
	if issuer == nil {
		template.IsCA = true
		template.KeyUsage |= x509.KeyUsageCertSign
		issuer = &keyPair{cert: template, key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.cert, key.Public(), issuer.key)
	if err != nil {
		return nil, err
	}
	pair := &keyPair{key: key}
	if pair.cert, err = x509.ParseCertificate(der); err != nil {
		return nil, err
	}
	if pair.certPEM, err = certutil.EncodeCertificates(pair.cert); err != nil {
		return nil, err
	}
	pair.keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return pair, err
}

// newKey makes RSA keys for CAs, since Kueue reads no other, and the cheaper ECDSA for the rest.
func newKey(ca bool) (crypto.Signer, error) {
	if ca {
		return rsa.GenerateKey(rand.Reader, 2048)
	}
	return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
}
