package rsl

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"gridfield/internal/names"
)

// Error is a mistake at a place in a request. Both numbers count from 1, and a column counts characters.
type Error struct {
	Line, Column int
	Cause        string
}

func (e *Error) Error() string {
	return fmt.Sprintf("line %d, column %d: %s", e.Line, e.Column, e.Cause)
}

// scanner reads a text whose lines end in LF. After the first mistake it is at the end, so that every loop stops.
type scanner struct {
	text    string
	at      int
	mistake *Error
}

func (s *scanner) fail(at int, format string, args ...any) {
	if s.at = len(s.text); s.mistake == nil {
		before := s.text[:at]
		line := before[strings.LastIndexByte(before, '\n')+1:]
		s.mistake = &Error{strings.Count(before, "\n") + 1, utf8.RuneCountInString(line) + 1, fmt.Sprintf(format, args...)}
	}
}

func (s *scanner) ended() bool { return s.at == len(s.text) }

func (s *scanner) sees(start string) bool { return strings.HasPrefix(s.text[s.at:], start) }

func (s *scanner) takes(start string) bool {
	seen := s.sees(start)
	if seen {
		s.at += len(start)
	}
	return seen
}

func (s *scanner) next() string {
	_, size := utf8.DecodeRuneInString(s.text[s.at:])
	return s.text[s.at : s.at+size]
}

func (s *scanner) unexpected(wanted string) {
	found := fmt.Sprintf("%q", s.next())
	if s.ended() {
		found = "the end of the file"
	}
	s.fail(s.at, "want %s, not %s", wanted, found)
}

// skip passes over blanks and comments.
func (s *scanner) skip() {
	for {
		s.at = len(s.text) - len(strings.TrimLeftFunc(s.text[s.at:], unicode.IsSpace))
		start := s.at
		if !s.takes("(*") {
			return
		}
		if length := strings.Index(s.text[s.at:], "*)"); length >= 0 {
			s.at += length + len("*)")
		} else {
			s.fail(start, "this comment is never closed")
		}
	}
}

func endsWord(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`()=<>!"'^#$`, r) }

// literal reads a bare word or a quoted text, if one comes next.
func (s *scanner) literal() (text string, found bool) {
	start := s.at
	if s.sees(`"`) || s.sees("'") || s.takes("^") {
		return s.quoted(start), true
	}
	length := strings.IndexFunc(s.text[start:], endsWord)
	if s.at += length; length < 0 {
		s.at = len(s.text)
	}
	return s.text[start:s.at], s.at > start
}

func (s *scanner) quoted(start int) string {
	var text strings.Builder
	quote := s.next()
	for s.at += len(quote); ; text.WriteString(quote) {
		part, _, closed := strings.Cut(s.text[s.at:], quote)
		if !closed || quote == "" {
			s.fail(start, "this quote is never closed")
			return ""
		}
		text.WriteString(part)
		if s.at += len(part) + len(quote); !s.takes(quote) {
			return text.String()
		}
	}
}

// brief is a user's text as a message shows it.
func brief(text string) string {
	const most = 60
	if len(text) > most {
		text = strings.ToValidUTF8(text[:most], "") + "..."
	}
	return names.Quote(text)
}
