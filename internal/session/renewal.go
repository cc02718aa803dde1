package session

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"time"

	"google.golang.org/grpc"

	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
)

// RenewalDue reports whether a third of a certificate's life is over, or it would last much longer than a new one.
func RenewalDue(expires, now time.Time, life time.Duration) bool {
	return (expires.Sub(now) - life).Abs() > life/3
}

// Expires returns the end of the present certificate.
func (c *Credentials) Expires() time.Time { return c.cert.Load().Leaf.NotAfter }

// AuthorityExpires returns the end of the CA's certificate.
func (c *Credentials) AuthorityExpires() time.Time { return c.ca.NotAfter }

// Renew has later handshakes use another certificate of the same identity. Open connections stay as they are.
func (c *Credentials) Renew(pair KeyPair) error {
	cert, err := tls.X509KeyPair([]byte(pair.Cert), []byte(pair.Key))
	if err != nil {
		return err
	} else if id := identityOf(cert.Leaf); id != c.Self {
		return fmt.Errorf("the new certificate is for %s, not %s", id, c.Self)
	}
	c.cert.Store(&cert)
	return nil
}

// Reissue is Issue for the wire.
func (a *Authority) Reissue(id Identity) (*wire.Issued, error) {
	profile, err := a.Issue(id, nil)
	return &wire.Issued{Cert: profile.Cert, Key: profile.Key}, err
}

// Recertify returns whose a certificate is, and a new one for the same key, if this CA signed it. Its dates do not matter.
func (a *Authority) Recertify(old string) (Identity, string, error) {
	if block, _ := pem.Decode([]byte(old)); block != nil {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil && cert.CheckSignatureFrom(a.cert) == nil {
			renewed, err := a.Certify(identityOf(cert), cert.RawSubjectPublicKeyInfo)
			return identityOf(cert), renewed, err
		}
	}
	return Identity{}, "", wire.Faultf(wire.Fault_DENIED, "the certificate is not from this cluster")
}

// PairOf unpacks what Reissue returned.
func PairOf(issued *wire.Issued) KeyPair {
	return KeyPair{Cert: issued.GetCert(), Key: issued.GetKey()}
}

// Lapsing reports whether a profile's certificate has ended, or may do so before its holder gets to renew it.
func (p Profile) Lapsing() bool {
	creds, err := p.Credentials()
	return err == nil && creds.Expires().Sub(wallclock.Now()) < time.Minute
}

// Revive gives a profile that is lapsing a new certificate.
func (a *Authority) Revive(profile *Profile) error {
	if profile == nil || !profile.Lapsing() {
		return nil
	}
	creds, err := profile.Credentials()
	if err != nil {
		return err
	}
	issued, err := a.Reissue(creds.Self)
	profile.KeyPair = PairOf(issued)
	return err
}

// ExpiredError says that a process's own certificate has ended, or that of its CA.
type ExpiredError struct {
	Who       Identity
	At, Now   time.Time
	Authority bool
}

// Expired returns an *ExpiredError if no peer would accept these credentials any more.
func (c *Credentials) Expired() error {
	switch now := wallclock.Now(); {
	case now.After(c.AuthorityExpires()):
		return &ExpiredError{Who: c.Self, At: c.AuthorityExpires(), Now: now, Authority: true}
	case now.After(c.Expires()):
		return &ExpiredError{Who: c.Self, At: c.Expires(), Now: now}
	default:
		return nil
	}
}

func (e *ExpiredError) Error() string { return e.Summary() + "; " + e.Advice() }

// Summary is the error without its advice. It has the time, since a wrong clock looks just the same.
func (e *ExpiredError) Summary() string {
	what := fmt.Sprintf("the certificate of %s %s", e.Who.Role, e.Who.Name)
	if e.Authority {
		what = "the cluster's CA"
	}
	return fmt.Sprintf("%s expired at %s, and this machine's clock says %s", what, e.At.Local().Format(time.DateTime), e.Now.Format(time.DateTime))
}

// Advice says how to get back in.
func (e *ExpiredError) Advice() string {
	const local = `if "gf up" made the cluster on this machine, run it again; otherwise `
	switch {
	case e.Authority:
		return `see "The CA" in docs/operations.md`
	case e.Who.Role == Node:
		return "to rejoin with its data: " + local + `have an admin run "gf token", and run here: gfd join TOKEN --dir DIR`
	case e.Who.Enrols() != "":
		return "an admin makes another token with: gf token"
	case e.Who.Role == User && e.Who.Serial == "":
		return local + "run on a metadata server: gfd profile FILE"
	case e.Who.Role == User:
		return "ask an admin to run: gf user renew " + e.Who.Name + " --profile FILE"
	default:
		return "its daemon has not been able to renew it; see that daemon's log"
	}
}

// Unwrap makes it a fault of the kind DENIED.
func (e *ExpiredError) Unwrap() error { return wire.Faultf(wire.Fault_DENIED, "%v", e) }

// renew replaces the certificate if the leader's greeting shows that to be due. After a failure the old one serves on.
func (m *MetaConn) renew(ctx context.Context, calls *grpc.ClientConn, greeting *wire.Greeting) {
	life := time.Duration(greeting.CertificateLifeNanos)
	if m.OnRenewal == nil || life == 0 || !RenewalDue(m.creds.Expires(), time.Unix(0, greeting.TimeNanos), life) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, electionPatience)
	defer cancel()
	if issued, err := wire.NewMetaClient(calls).Renew(ctx, &wire.Empty{}); err == nil && m.creds.Renew(PairOf(issued)) == nil {
		m.OnRenewal(PairOf(issued))
	}
}
