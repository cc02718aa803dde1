package rules

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Within expanded text, each byte of a file's name that could mean something to make or to a shell is a private-use
// rune. So the name stays one word through every function, and is known for data when it reaches a command.
const (
	firstEscape = 0x10FE00
	lastEscape  = firstEscape + 0xFF

	// These words bracket inputs that were written in $(each) and in $(wildcard).
	beginEach, endEach         = "\U0010FF00", "\U0010FF01"
	beginOptional, endOptional = "\U0010FF02", "\U0010FF03"
	// privateLead is the first byte of all these.
	privateLead = 0xF4
)

func isEscape(r rune) bool { return r >= firstEscape && r <= lastEscape }

func mayHaveEscapes(text string) bool { return strings.IndexByte(text, privateLead) >= 0 }

func isLetter(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' || c == '_' }
func isDigit(c byte) bool  { return c >= '0' && c <= '9' }
func isBlank(c byte) bool  { return c == ' ' || c == '\t' }

// isPlain reports whether a character means only itself, in any quoting.
func isPlain(r rune) bool {
	if r >= utf8.RuneSelf {
		return unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit)
	}
	c := byte(r)
	return isLetter(c) || isDigit(c) || c == '.' || c == '/' || c == '-' || c == '+' || c == '@'
}

func isSpecial(r rune) bool { return !isPlain(r) }

// startsOption reports whether some programs take an argument that starts so for something other than a file.
func startsOption(c byte) bool { return c == '-' || c == '+' || c == '@' }

func escapeByte(c byte) string { return string(rune(firstEscape + int(c))) }

// escape turns a name into a word.
func escape(name string) string {
	var word []byte
	copied := 0
	for i, r := range name {
		if startsName := i == 0 || name[i-1] == '/'; isPlain(r) && (!startsName || !startsOption(name[i])) {
			continue
		}
		_, size := utf8.DecodeRuneInString(name[i:])
		word = append(word, name[copied:i]...)
		for copied = i; copied < i+size; copied++ {
			word = append(word, escapeByte(name[copied])...)
		}
	}
	if word == nil {
		return name
	}
	return string(word) + name[copied:]
}

// unescape is the reverse of escape.
func unescape(word string) string {
	if !mayHaveEscapes(word) {
		return word
	}
	var name []byte
	for word != "" {
		r, size := utf8.DecodeRuneInString(word)
		if isEscape(r) {
			name = append(name, byte(r-firstEscape))
		} else {
			name = append(name, word[:size]...)
		}
		word = word[size:]
	}
	return string(name)
}

// identifier returns the name of a variable that starts the text, if one does.
func identifier(text string) string {
	end := 0
	for end < len(text) && (isLetter(text[end]) || end > 0 && isDigit(text[end])) {
		end++
	}
	return text[:end]
}

func trim(text string) string { return strings.Trim(text, " \t") }

func fields(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || r == '\t' || r == '\n' })
}

// cutWord returns a text's first word and the rest.
func cutWord(text string) (word, rest string) {
	if i := strings.IndexAny(text, " \t"); i >= 0 {
		return text[:i], strings.TrimLeft(text[i:], " \t")
	}
	return text, ""
}
