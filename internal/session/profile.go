package session

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"gridfield/internal/wallclock"
)

const profileVersion = 1

// ProfileVariable names the environment variable that holds the path of the profile.
const ProfileVariable = "GF_CONFIG"

// Profile is all that a process needs to reach a cluster and prove who it is.
type Profile struct {
	Version int      `json:"version"`
	Servers []string `json:"servers"`
	CA      string   `json:"ca"`
	KeyPair
	// User and Token are set for a task, which acts for that user while its attempt runs.
	User  string `json:"user,omitempty"`
	Token string `json:"token,omitempty"`
}

// DefaultProfilePath is where the profile is when the environment names none.
func DefaultProfilePath() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "gridfield", "profile.json"), err
}

// ReadProfile reads a profile from a file.
func ReadProfile(path string) (Profile, error) {
	var profile Profile
	data, err := os.ReadFile(path)
	if err != nil {
		return profile, err
	}
	if err := json.Unmarshal(data, &profile); err != nil {
		return profile, fmt.Errorf("%s is not a profile: %w", path, err)
	}
	return profile, nil
}

// Credentials is a profile made ready for use.
type Credentials struct {
	Self       Identity
	cert       atomic.Pointer[tls.Certificate]
	ca         *x509.Certificate
	roots      *x509.CertPool
	signatures goodSignatures
}

// Credentials checks and parses the profile.
func (p Profile) Credentials() (*Credentials, error) {
	if p.Version != profileVersion {
		return nil, fmt.Errorf("the profile has version %d, and this program reads version %d", p.Version, profileVersion)
	}
	if len(p.Servers) == 0 {
		return nil, errors.New("the profile names no server")
	}
	cert, err := tls.X509KeyPair([]byte(p.Cert), []byte(p.Key))
	if err != nil {
		return nil, fmt.Errorf("the profile's certificate: %w", err)
	}
	block, _ := pem.Decode([]byte(p.CA))
	if block == nil {
		return nil, errors.New("the profile has no CA certificate")
	}
	ca, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("the profile's CA: %w", err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca)
	creds := &Credentials{Self: identityOf(cert.Leaf), ca: ca, roots: roots}
	creds.cert.Store(&cert)
	return creds, nil
}

func (c *Credentials) tlsConfig(protocols ...string) *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS13,
		Time:           wallclock.Now,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.cert.Load(), nil },
		// Offered even if the server names another CA, so that its refusal says what is wrong.
		GetClientCertificate:        func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c.cert.Load(), nil },
		RootCAs:                     c.roots,
		ClientCAs:                   c.roots,
		ClientAuth:                  tls.RequireAndVerifyClientCert,
		NextProtos:                  protocols,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}
}

// SameServers reports whether two lists have the same addresses, in any order.
func SameServers(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// ShareServer reports whether two lists have an address in common.
func ShareServer(a, b []string) bool {
	return slices.ContainsFunc(a, func(server string) bool { return slices.Contains(b, server) })
}
