package session

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"time"

	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
)

// Key is a private key that has no certificate yet.
type Key struct {
	// Public is PKIX DER.
	Public  []byte
	private *ecdsa.PrivateKey
	der     []byte
}

// NewKey makes one.
func NewKey() (key Key, err error) {
	if key.private, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return key, err
	} else if key.der, err = x509.MarshalPKCS8PrivateKey(key.private); err != nil {
		return key, err
	}
	key.Public, err = x509.MarshalPKIXPublicKey(key.private.Public())
	return key, err
}

// Pair returns the key with its certificate.
func (k Key) Pair(cert string) KeyPair { return KeyPair{Cert: cert, Key: keyPEM(k.der)} }

// Certify returns the certificate of a Key that was made elsewhere.
func (a *Authority) Certify(id Identity, public []byte) (string, error) {
	key, _ := x509.ParsePKIXPublicKey(public)
	if curved, ok := key.(*ecdsa.PublicKey); !ok || curved.Curve != elliptic.P256() {
		return "", wire.Faultf(wire.Fault_INVALID, "a key must be ECDSA on P-256")
	}
	cert, err := a.sign(templateFor(id), key, a.Life())
	return certPEM(cert), err
}

func (a *Authority) sign(template *x509.Certificate, public crypto.PublicKey, life time.Duration) ([]byte, error) {
	template.NotBefore, template.NotAfter = wallclock.Now().Add(-certificateBackdate), wallclock.Now().Add(life)
	return x509.CreateCertificate(rand.Reader, template, a.cert, public, a.key)
}
