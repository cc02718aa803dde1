package session

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/lazy"
	"gridfield/internal/wire"
)

// MaxTokenSize bounds the text of a join token.
const MaxTokenSize = 16 << 10

const tokenVersion = "1"

var (
	tokenShape      = lazy.Regexp(`^gfjoin([0-9]{1,4})_(.*)$`)
	errNoToken      = errors.New("that is not a join token; an admin makes one with: gf token")
	errDamagedToken = errors.New("the token is cut short or mistyped; copy all of it")
)

// Token lets its holder enrol daemons, and do nothing else, until it expires.
type Token struct {
	Profile     Profile
	Credentials *Credentials
	Expires     time.Time
}

// Role returns that of the daemons which the token enrols.
func (t Token) Role() Role { return t.Credentials.Self.Enrols() }

// NewToken makes a token for daemons of a role. It bears its maker's name and serial, so it ends if that user is removed.
func (a *Authority) NewToken(role Role, maker Identity, life time.Duration, servers []string) (*wire.Token, error) {
	key, err := NewKey()
	if err != nil {
		return nil, err
	}
	cert, err := a.sign(templateFor(Identity{Role: joinPrefix + role, Name: maker.Name, Serial: maker.Serial}), key.private.Public(), life)
	if err != nil {
		return nil, err
	}
	return &wire.Token{Servers: servers, Ca: a.cert.Raw, Cert: cert, Key: key.der}, nil
}

// FormatToken spells a token as one word, which ends with a checksum.
func FormatToken(token *wire.Token) (string, error) {
	body, err := proto.Marshal(token)
	body = binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body))
	return "gfjoin" + tokenVersion + "_" + base64.RawURLEncoding.EncodeToString(body), err
}

// ParseToken is the reverse of FormatToken. It passes over white space, as mail and terminals break long lines.
func ParseToken(text string) (Token, error) {
	if len(text) > MaxTokenSize {
		return Token{}, errNoToken
	}
	parts := tokenShape().FindStringSubmatch(strings.Join(strings.Fields(strings.TrimPrefix(text, "\uFEFF")), ""))
	if parts == nil {
		return Token{}, errNoToken
	} else if parts[1] != tokenVersion {
		return Token{}, fmt.Errorf("the token has version %s, and this program reads version %s; install the cluster's release here", parts[1], tokenVersion)
	}
	data, err := base64.RawURLEncoding.Strict().DecodeString(parts[2])
	size := len(data) - crc32.Size
	var token wire.Token
	if err != nil || size < 0 || crc32.ChecksumIEEE(data[:size]) != binary.BigEndian.Uint32(data[size:]) || proto.Unmarshal(data[:size], &token) != nil {
		return Token{}, errDamagedToken
	}
	return openToken(&token)
}

func openToken(token *wire.Token) (Token, error) {
	for _, server := range token.Servers {
		if _, _, err := net.SplitHostPort(server); err != nil {
			return Token{}, errDamagedToken
		}
	}
	profile := Profile{
		Version: profileVersion, Servers: token.Servers, CA: certPEM(token.Ca), KeyPair: KeyPair{Cert: certPEM(token.Cert), Key: keyPEM(token.Key)},
	}
	creds, err := profile.Credentials()
	if err != nil || creds.Self.Enrols() == "" {
		return Token{}, errNoToken
	}
	cert, err := x509.ParseCertificate(token.Cert)
	if err != nil || !bytes.Equal(cert.RawIssuer, creds.ca.RawSubject) {
		return Token{}, errNoToken
	}
	return Token{Profile: profile, Credentials: creds, Expires: cert.NotAfter}, nil
}

func certPEM(der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func keyPEM(der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}
