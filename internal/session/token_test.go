package session

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
)

func newToken(t testing.TB) (*Authority, *wire.Token, string) {
	ca, err := NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	token, err := ca.NewToken(Node, ann, time.Hour, []string{"[::1]:7610"})
	if err != nil {
		t.Fatal(err)
	}
	text, err := FormatToken(token)
	if err != nil {
		t.Fatal(err)
	}
	return ca, token, text
}

func TestNoCutOrMistypedTokenPasses(t *testing.T) {
	ca, _, text := newToken(t)
	token, err := ParseToken(text)
	must(t, err)
	if token.Role() != Node || token.Profile.CA != ca.KeyPair().Cert {
		t.Fatalf("it enrols %q, under the CA %s", token.Role(), token.Profile.CA)
	}
	for i := range len(text) {
		other := map[bool]string{true: "B", false: "A"}[text[i] == 'A']
		for _, damaged := range []string{text[:i], text[:i] + text[i+1:], text[:i] + other + text[i+1:]} {
			if _, err := ParseToken(damaged); err == nil {
				t.Fatalf("damage at %d of %d went unseen", i, len(text))
			}
		}
	}
}

func TestATokenReachesNoProtocolButCalls(t *testing.T) {
	ca, _, text := newToken(t)
	token, err := ParseToken(text)
	must(t, err)
	conn, err := token.Credentials.Dial(t.Context(), greeter(t, issue(t, ca, ca, node)).Addr().String(), node, Fragments)
	must(t, err)
	defer conn.Close()
	if name, err := greet(conn); err == nil {
		t.Fatalf("a node served %s", name)
	}
}

// Each input is also tried with a good checksum, behind which the fuzzer would never get.
func FuzzParseToken(f *testing.F) {
	_, token, text := newToken(f)
	body, _ := proto.Marshal(token)
	f.Add([]byte(text))
	f.Add(body)
	f.Add([]byte("gfjoin1_"))
	f.Fuzz(func(t *testing.T, data []byte) {
		sealed := binary.BigEndian.AppendUint32(data[:len(data):len(data)], crc32.ChecksumIEEE(data))
		for _, text := range []string{string(data), "gfjoin1_" + base64.RawURLEncoding.EncodeToString(sealed)} {
			token, err := ParseToken(text)
			if err != nil && (strings.Contains(err.Error(), "\n") || len(err.Error()) > 200) {
				t.Fatalf("the error is not one short line: %q", err)
			} else if err == nil && (token.Role() != Node && token.Role() != Meta || len(token.Profile.Servers) == 0) {
				t.Fatalf("a token for %q at %v passed", token.Role(), token.Profile.Servers)
			}
		}
	})
}
