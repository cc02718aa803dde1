package rsl

import (
	"slices"
	"strings"
)

// value is a text, with its variables filled in, or else a list.
type value struct {
	at   int
	text string
	list []value
}

type relation struct {
	at     int
	name   string
	values []value
}

// key is the name without its letter case and underscores.
func (r relation) key() string { return strings.ToLower(strings.ReplaceAll(r.name, "_", "")) }

// conjunction is all that is said of one subjob.
type conjunction struct {
	at        int
	relations []relation
}

type parser struct {
	scanner
	depth int
	// scopes hold the variables of each & and + that is open.
	scopes []map[string]string
	// substituted counts the bytes that variables have stood for.
	substituted int
}

// within reads up to the partner of the parenthesis that was just taken.
func (p *parser) within(read func()) {
	opened := p.at - 1
	if p.depth++; p.depth > MaxDepth {
		p.fail(opened, "parentheses can nest at most %d deep", MaxDepth)
		return
	}
	read()
	p.depth--
	if p.skip(); p.ended() {
		p.fail(opened, "this parenthesis is never closed")
	} else if !p.takes(")") {
		p.unexpected(`")"`)
	}
}

// subjobs reads a request in a place where + may stand.
func (p *parser) subjobs() (all []conjunction) {
	p.skip()
	if start := p.at; !p.takes("+") {
		if relations := p.relations(); relations != nil {
			return []conjunction{{start, relations}}
		}
		return nil
	}
	p.operands(func() { all = append(all, p.subjobs()...) })
	return all
}

// relations reads one relation, or several that & joins.
func (p *parser) relations() (all []relation) {
	switch p.skip(); {
	case p.takes("&"):
		p.operands(func() { all = append(all, p.relations()...) })
	case p.sees("|"):
		p.fail(p.at, "a choice, with |, is not supported; keep one of its parts")
	case p.sees("+"):
		p.fail(p.at, "+ cannot stand within &; give each subjob all its attributes")
	case p.sees("("):
		p.unexpected(`"&", "+" or an attribute's name`)
	default:
		return p.relation()
	}
	return all
}

func (p *parser) operands(read func()) {
	if p.skip(); !p.sees("(") {
		p.unexpected(`"("`)
	}
	p.scopes = append(p.scopes, map[string]string{})
	for ; p.takes("("); p.skip() {
		p.within(read)
	}
	p.scopes = p.scopes[:len(p.scopes)-1]
}

// relation returns nothing for one that only defines variables.
func (p *parser) relation() []relation {
	r := relation{at: p.at}
	var named bool
	if r.name, named = p.literal(); !named {
		p.unexpected("an attribute's name")
	}
	if p.skip(); slices.ContainsFunc([]string{"!=", "<", ">"}, p.sees) {
		p.fail(p.at, "%s can only be set, with =, and not compared", brief(r.name))
	} else if !p.takes("=") {
		p.unexpected(`"=" after ` + brief(r.name))
	}
	if r.key() == "rslsubstitution" {
		// A definition may use those before it.
		p.eachValue(p.define)
		return nil
	}
	r.values = p.values()
	return []relation{r}
}

func (p *parser) define(pair value) {
	if isPair(pair) {
		p.scopes[len(p.scopes)-1][pair.list[0].text] = pair.list[1].text
	} else {
		p.fail(pair.at, "rsl_substitution: %v", errPairs)
	}
}

func isList(v value) bool { return v.list != nil }

func isPair(v value) bool { return len(v.list) == 2 && !slices.ContainsFunc(v.list, isList) }

func (p *parser) values() (all []value) {
	p.eachValue(func(v value) { all = append(all, v) })
	return all
}

// eachValue reads one or more.
func (p *parser) eachValue(visit func(value)) {
	for first := true; ; first = false {
		if p.skip(); !first && (p.ended() || p.sees(")")) {
			return
		}
		v := value{at: p.at}
		if p.takes("(") {
			p.within(func() { v.list = p.values() })
		} else {
			v.text = p.joined()
		}
		visit(v)
	}
}

// joined reads texts with # between them. Next to a variable, it is implied.
func (p *parser) joined() string {
	var text strings.Builder
	for {
		isVariable := p.sees("$")
		text.WriteString(p.piece())
		if p.sees("$") || isVariable && p.seesLiteral() {
			continue
		}
		if p.skip(); !p.takes("#") {
			return text.String()
		}
		p.skip()
	}
}

func (p *parser) seesLiteral() bool {
	next := p.next()
	return next != "" && (strings.ContainsAny(next, `"'^`) || !strings.ContainsFunc(next, endsWord))
}

func (p *parser) piece() string {
	if p.sees("$") {
		return p.variable()
	}
	text, found := p.literal()
	if !found && strings.ContainsAny(p.next(), "=<>!") {
		p.fail(p.at, "a value with %q needs quotes, or a parenthesis is missing before here", p.next())
	} else if !found {
		p.unexpected("a value")
	}
	return text
}

// variable reads $(NAME) or $(NAME DEFAULT).
func (p *parser) variable() string {
	start := p.at
	var parts []value
	if p.takes("$(") {
		p.within(func() { parts = p.values() })
	}
	if len(parts) == 0 || len(parts) > 2 || slices.ContainsFunc(parts, isList) {
		p.fail(start, "want $(NAME) or $(NAME DEFAULT); a plain $ needs quotes")
		return ""
	}
	for _, scope := range slices.Backward(p.scopes) {
		if text, defined := scope[parts[0].text]; defined {
			if p.substituted += len(text); p.substituted > MaxSize {
				p.fail(start, "variables can stand for at most %d MiB in all", MaxSize>>20)
			}
			return text
		}
	}
	if len(parts) == 1 {
		p.fail(start, "the variable %s is not defined by an rsl_substitution before here", brief(parts[0].text))
		return ""
	}
	return parts[1].text
}
