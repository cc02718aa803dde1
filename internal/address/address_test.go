package address

import "testing"

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"": ":7", ":80": ":80", "0.0.0.0": ":7", "[::]:0": ":0", "10.0.0.1": "10.0.0.1:7", "::ffff:10.0.0.1": "10.0.0.1:7",
		"fd00::1": "[fd00::1]:7", "[FD00::1]": "[fd00::1]:7", "[fd00::1]:010": "[fd00::1]:10", "Head.example.org.:9": "Head.example.org.:9",
		"7610": "", "10.0.0": "", "10.0.0.256": "", "a b": "", "a:": "", "a:http": "", "a:-1": "", "a:65535": "", "a..b": "",
		"fe80::1%eth0": "", "224.0.0.1": "", "tcp://a:1": "", "[fd00::1": "",
	} {
		if got, err := Parse(text, 7); (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%q: got %v, %v; want %q", text, got, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("[fd00::1]:7610")
	f.Add("head")
	f.Fuzz(func(t *testing.T, text string) {
		if a, err := Parse(text, 7); err == nil {
			if again, err := Parse(a.String(), 8); err != nil || again != a {
				t.Fatalf("%q is %v, which is %v, %v", text, a, again, err)
			}
		}
	})
}
