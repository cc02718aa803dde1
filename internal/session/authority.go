package session

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"sync/atomic"
	"time"

	"gridfield/internal/wire"
)

const (
	// The CA is pinned in every profile and token, and so has to outlast the cluster.
	authorityLife = 50 * 365 * 24 * time.Hour
	// Certificates start in the past, so that a slow clock accepts them.
	certificateBackdate = 24 * time.Hour
)

// Authority is a cluster's CA. Only metadata servers hold it.
type Authority struct {
	cert     *x509.Certificate
	key      *ecdsa.PrivateKey
	pem      KeyPair
	tokenKey [sha256.Size]byte
	life     atomic.Int64
}

// KeyPair is a certificate and its key, as PEM.
type KeyPair struct {
	Cert string `json:"cert"`
	Key  string `json:"key"`
}

// NewAuthority makes the CA of a new cluster.
func NewAuthority() (*Authority, error) {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Gridfield cluster " + rand.Text()},
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	pair, err := certify(template, nil, authorityLife)
	if err != nil {
		return nil, err
	}
	return LoadAuthority(pair)
}

// LoadAuthority is the reverse of KeyPair.
func LoadAuthority(pair KeyPair) (*Authority, error) {
	parsed, err := tls.X509KeyPair([]byte(pair.Cert), []byte(pair.Key))
	if err != nil {
		return nil, err
	}
	key, ok := parsed.PrivateKey.(*ecdsa.PrivateKey)
	if !ok {
		return nil, errors.New("the CA's key is not ECDSA")
	}
	return &Authority{cert: parsed.Leaf, key: key, pem: pair, tokenKey: sha256.Sum256([]byte("task tokens" + pair.Key))}, nil
}

// KeyPair returns the CA as it is stored.
func (a *Authority) KeyPair() KeyPair { return a.pem }

// Life returns how long the certificates that it issues last.
func (a *Authority) Life() time.Duration {
	return cmp.Or(time.Duration(a.life.Load()), wire.CertificateLife)
}

// SetLife changes that.
func (a *Authority) SetLife(life time.Duration) { a.life.Store(int64(life)) }

// Issue returns a new profile for id.
func (a *Authority) Issue(id Identity, servers []string) (Profile, error) {
	pair, err := certify(templateFor(id), a, a.Life())
	return Profile{Version: profileVersion, Servers: servers, CA: a.pem.Cert, KeyPair: pair}, err
}

func templateFor(id Identity) *x509.Certificate {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: id.Name, SerialNumber: id.Serial, OrganizationalUnit: []string{string(id.Role)}},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	// A token's holder answers the leader's call back.
	if id.IsDaemon() || id.Enrols() != "" {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
		template.DNSNames = []string{id.serverName()}
	}
	return template
}

// certify makes a key and its certificate, which signs itself if there is no issuer.
func certify(template *x509.Certificate, issuer *Authority, life time.Duration) (KeyPair, error) {
	key, err := NewKey()
	if err != nil {
		return KeyPair{}, err
	}
	if issuer == nil {
		issuer = &Authority{cert: template, key: key.private}
	}
	cert, err := issuer.sign(template, key.private.Public(), life)
	return key.Pair(certPEM(cert)), err
}
