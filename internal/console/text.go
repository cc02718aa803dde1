package console

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"gridfield/internal/names"
)

// visible keeps the lines of a text, and shows what would be unseen or would reorder its neighbours.
func visible(text string) string {
	const controlPictures = 0x2400
	var out strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		switch {
		case r == '\n' || r == '\t':
			out.WriteRune(r)
		case r < ' ':
			out.WriteRune(controlPictures + r)
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// settled returns how much of some bytes can be shown now. The rest is the start of a character or of a CRLF.
func settled(data []byte) int {
	for i := len(data) - 1; i >= max(0, len(data)-utf8.UTFMax); i-- {
		if utf8.RuneStart(data[i]) {
			if !utf8.FullRune(data[i:]) || data[i] == '\r' && i == len(data)-1 {
				return i
			}
			break
		}
	}
	return len(data)
}

func shorten(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}

// number sets the thousands apart.
func number(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func count(n int, noun string) string {
	return number(n) + strings.TrimPrefix(names.Count(n, noun), strconv.Itoa(n))
}

// heading turns a command's title of a column or a field into a page's.
func heading(title string) string {
	if strings.HasPrefix(title, "CPU") {
		return title
	}
	return strings.ToUpper(title[:1]) + strings.ToLower(title[1:])
}
