package session

import (
	"crypto/ecdsa"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
)

// A grant outlives any skew between clocks. Long work gets a fresh one every GrantRenewal.
const (
	grantLife    = 6 * time.Hour
	GrantRenewal = time.Hour
)

// grantDigest has a prefix that no certificate starts with, since the CA's key signs both.
func grantDigest(grant []byte) []byte {
	sum := sha256.Sum256(append([]byte("gridfield grant 1\x00"), grant...))
	return sum[:]
}

// Sign makes a grant good for holder.
func (a *Authority) Sign(holder Identity, grant *wire.Grant) (*wire.SignedGrant, error) {
	grant.Holder, grant.ExpiresUnix = holder.String(), wallclock.Now().Add(grantLife).Unix()
	body, err := proto.Marshal(grant)
	if err != nil {
		return nil, err
	}
	signature, err := ecdsa.SignASN1(rand.Reader, a.key, grantDigest(body))
	return &wire.SignedGrant{Grant: body, Signature: signature}, err
}

// Verify returns the grant if the cluster signed it, it has not expired and peer may use it.
func (c *Credentials) Verify(signed *wire.SignedGrant, peer Identity, now time.Time) (*wire.Grant, error) {
	var grant wire.Grant
	if !c.isSigned(signed) || proto.Unmarshal(signed.Grant, &grant) != nil {
		return nil, wire.Faultf(wire.Fault_DENIED, "the grant is not signed by this cluster")
	}
	if now.Unix() > grant.ExpiresUnix {
		return nil, wire.Faultf(wire.Fault_DENIED, "the grant has expired; check the clocks")
	}
	// A node may pass on a write that it was given, as the next link of a chain.
	handedOn := peer.Role == Node && (grant.Holder == AnyNode.String() || grant.Lease != nil)
	if grant.Holder != peer.String() && !handedOn {
		return nil, wire.Faultf(wire.Fault_DENIED, "the grant is for %s, not %s", grant.Holder, peer)
	}
	return &grant, nil
}

// goodSignatures spares the check of a grant that comes with one small request after another.
type goodSignatures [64]atomic.Pointer[string]

func (c *Credentials) isSigned(signed *wire.SignedGrant) bool {
	digest := grantDigest(signed.GetGrant())
	both, slot := string(digest)+string(signed.GetSignature()), &c.signatures[int(digest[0])%len(c.signatures)]
	if known := slot.Load(); known != nil && *known == both {
		return true
	}
	key, ok := c.ca.PublicKey.(*ecdsa.PublicKey)
	if ok = ok && ecdsa.VerifyASN1(key, digest, signed.GetSignature()); ok {
		slot.Store(&both)
	}
	return ok
}

const tokenFormat = "%d-%d-%d-"

// TaskToken returns the token with which an attempt on a node acts for its job's user.
func (a *Authority) TaskToken(attempt wire.AttemptKey, node string) string {
	name := fmt.Sprintf(tokenFormat, attempt.Job, attempt.Index, attempt.Attempt)
	mac := hmac.New(sha256.New, a.tokenKey[:])
	mac.Write([]byte(name + node))
	return name + hex.EncodeToString(mac.Sum(nil))
}

// CheckToken returns the attempt that a token from a node's task stands for.
func (a *Authority) CheckToken(token, node string) (wire.AttemptKey, bool) {
	var attempt wire.AttemptKey
	_, err := fmt.Sscanf(token, tokenFormat, &attempt.Job, &attempt.Index, &attempt.Attempt)
	return attempt, err == nil && hmac.Equal([]byte(token), []byte(a.TaskToken(attempt, node)))
}
