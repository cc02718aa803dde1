package acct

import "testing"

func TestInertText(t *testing.T) {
	for text, want := range map[string]string{
		"": "", "a-b=c": "a-b=c", "=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@A1": "'@A1", "a; =1": "a;' =1", "a\t=1": "a\t'=1", `a;"=1`: `a;'"=1`,
	} {
		if got := inertText(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
