package console

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzLogIsTheSameHoweverItIsCut(f *testing.F) {
	for _, text := range []string{"a\r\nb\r", "é€😀\u202e\u0085", "\xf0\x9f\x1b[0m\xff\x00"} {
		for size := range uint8(4) {
			f.Add(text, size)
		}
	}
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		tail, got := &logTail{}, ""
		for rest := text; rest != ""; {
			n := min(len(rest), int(size)+1)
			_, _ = tailWriter{logTail: tail}.Write([]byte(rest[:n]))
			rest = rest[n:]
			for _, piece := range tail.take(rest == "").Pieces {
				got += piece.Text
			}
		}
		unseen := func(r rune) bool { return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
		if got != visible(text) || !utf8.ValidString(got) || strings.ContainsFunc(got, unseen) {
			t.Errorf("%q came out as %q", text, got)
		}
	})
}

func TestTextIsToldFromOtherBytes(t *testing.T) {
	for data, want := range map[string]bool{"plain\r\n": false, "d\xe9j\xe0 vu, caf\xe9": false, "\x82\xac cut": false, "a\x00b": true, strings.Repeat("\xff\xd8a", 9): true} {
		if isBinary([]byte(data)) != want {
			t.Errorf("%q: want %v", data, want)
		}
	}
}
