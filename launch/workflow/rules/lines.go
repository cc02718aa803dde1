package rules

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"gridfield/internal/names"
)

// line has its continuations joined to it, and is neither blank nor a comment.
type line struct {
	text     string
	number   int
	indented bool
}

func (r *report) splitLines(raw []byte) (lines []line) {
	if len(raw) > MaxSize {
		r.overLimit("a file of rules can have at most %d MiB", MaxSize>>20)
		return nil
	}
	raw, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	r.blame(err)
	var parts []string
	var next line
	for text := range strings.SplitSeq(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(raw))+"\n", "\n") {
		r.line++
		if strings.ContainsFunc(text, func(c rune) bool { return c == 0 || c >= firstEscape }) {
			r.fail("this is not text")
			return nil
		}
		if len(parts) == 0 {
			next = line{number: r.line, indented: text != "" && isBlank(text[0])}
		}
		if backslashes := len(text) - len(strings.TrimRight(text, `\`)); backslashes%2 == 1 {
			parts = append(parts, trim(text[:len(text)-1]))
			continue
		}
		next.text = strings.TrimLeft(strings.Join(append(parts, strings.TrimLeft(text, " \t")), " "), " ")
		if parts = parts[:0]; next.text != "" && next.text[0] != '#' {
			lines = append(lines, next)
		}
	}
	return lines
}

// closing returns the place of the bracket that closes the one which starts the text, or -1.
func closing(text string) int {
	opener, closer, depth := text[0], byte(')'), 0
	if opener == '{' {
		closer = '}'
	}
	for i := range len(text) {
		switch text[i] {
		case opener:
			depth++
		case closer:
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return -1
}

func startsReference(text string) bool {
	return strings.HasPrefix(text, "$(") || strings.HasPrefix(text, "${")
}

// quotedLength returns the length, with both quotes, of a quotation that starts the text, or 0.
func quotedLength(text string) int {
	if text[0] != '"' && text[0] != '\'' {
		return 0
	}
	if end := strings.IndexByte(text[1:], text[0]); end >= 0 {
		return end + 2
	}
	return 0
}

// find returns the place of the first of the characters that is outside references, quotes and gf:, or else the text's length.
func find(text, characters string) int {
	word := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\', strings.HasPrefix(text[i:], "$$"):
			i++
		case startsReference(text[i:]):
			end := closing(text[i+1:])
			if end < 0 {
				return len(text)
			}
			i += end + 1
		case c == ':' && isScheme(text[word:i+1]) && i+1 < len(text) && !isBlank(text[i+1]):
		case strings.IndexByte(characters, c) >= 0:
			return i
		case isBlank(c) || c == '=' || c == ':':
			word = i + 1
		case i == word:
			i += max(quotedLength(text[i:])-1, 0)
		}
	}
	return len(text)
}

func isScheme(text string) bool {
	rest, found := names.CutScheme(text)
	return found && rest == ""
}

// splitNames cuts expanded text into words. What is in quotes or follows a backslash is escaped, except a quoted %.
func splitNames(text string) []string {
	if !strings.ContainsAny(text, `\"'`) {
		return fields(text)
	}
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text) && text[i+1] < 0x80:
			i++
			out.WriteString(escapeByte(text[i]))
		case (i == 0 || isBlank(text[i-1]) || text[i-1] == '>') && quotedLength(text[i:]) > 0:
			end := i + quotedLength(text[i:]) - 1
			out.WriteString(strings.ReplaceAll(escape(unescape(text[i+1:end])), escapeByte('%'), "%"))
			i = end
		default:
			out.WriteByte(c)
		}
	}
	return fields(out.String())
}
