package rules_test

import (
	"strings"
	"testing"
)

var accepted = []struct{ name, files, args, text, want string }{
	{"order", "in", "", "c: b\n\tcp b c\n\n# note\nb: in # note\n    LOCAL cp in b\n", "b < in | cp in b\nc < b | cp b c"},
	{"windows", "in", "", "\ufeffa: \\\r\n in\r\n\tcp in \\\r\n\t  a\r\n", "a < in | cp in a"},
	{"utf-16", "", "", "\xff\xfea\x00:\x00;\x00x\x00", "a < | x"},
	{"lines", "", "", "a b &: ; @one\n\t-two\n\t# no\n\t@cd x # why", "a b < | ( one ) && { ( two ) || true; } && ( :; cd x # why\n)"},
	{"variables", "", "D=cli", "A=1\nB=$(A)$(L)\nC:=$A\nA=2\nA?=3\nC+=$A\nD=no\nL=l\na:\n\techo $B ${C} $(D) $HOME $Ax", "a < | echo 2l 1 2 cli /h 2x"},
	{"tool flags", "", "", "CFLAGS ?= -O\na:\n\t$(CC) $(CFLAGS) x$(LDFLAGS)", "a < | cc -O x"},
	{"position", "", "", "X=1\na:\n\te $X $Y\nX=$X 2\nb:\n\te $X\nY=y", "a < | e 1 y\nb < | e 1 2"},
	{"locals", "", "", "X=g\na:\n@X=l\n\te $X\nb:\n\t@X+=m\n\te $X\nc:\n\t@X=s e $X", "a < | e l\nb < | e g m\nc < | X=s e g"},
	{"export", "", "N=5 M=6", "export PATH=/o:${PATH}\nV=v\nexport V\na:\n\te $$N", "a < | e $N [env PATH=/o:/bin,V=v,N=5]"},
	{"dollars", "", "", "X=x\na:\n\tawk '{print $1, $$2, $NF, $(NF-1), $(X)}' | grep 'a$' \\$HOME \"'$X' \\$1\" $$((1)) $((2)) $GF_FRAGMENT",
		"a < | awk '{print $1, $2, $NF, $(NF-1), x}' | grep 'a$' $HOME \"'x' \\$1\" $((1)) $((2)) $GF_FRAGMENT"},
	{"shell's own", "", "", "a:\n\tfor f in 1; do n=2; e $f ${n%.x}; done", "a < | for f in 1; do n=2; e $f ${n%.x}; done"},
	{"shell", "", "", "SHELL=/bin/bash\n.SHELLFLAGS=-e -c\na:\n\te 'x'", `a < | /bin/bash -e -c 'e '\''x'\'''`},
	{"categories", "", "", "a:;e\nMEMORY=100\nCATEGORY=\"big\"\nCORES=4\nWALL_TIME=60\nb:;e\n.MAKEFLOW CATEGORY small\n.MAKEFLOW MEMORY 1G\nc:\n@OUT_HEADER=1\n\te\nd:\n.MAKEFLOW CATEGORY big\n\te $(CORES)",
		"a < | e\nb < | e [cpus 4] [MiB 100] [time 1m0s]\nc < | e [MiB 1024] [header 1]\nd < | e 4 [cpus 4] [MiB 100] [time 1m0s]"},
	{"renames", "a", "", "c->out: a->d/in\n\tp $< $@", "c < a | mkdir -p d && ln a d/in && ( p d/in out ) && mv out c"},
	{"link", "link:l->d/m link:d/m->../a", "o", "o: l\n\tp $<\na:;a", "a < | a\no < a | ln a l && ( p l )"},
	{"linked directory", "x.in link:now->/home/u/d", "", "all: o d/x.n\no: now/x.n;p\nd/%.n: %.in;n", "d/x.n < x.in | n\no < d/x.n | mkdir -p now && ln d/x.n now/x.n && ( p )"},
	{"link in a pattern", "link:l.c->a", "l.o", "%.o: %.c;cc\na:;a", "a < | a\nl.o < a | ln a l.c && ( cc )"},
	{"chain", "d/x.c h", "", "all: d/x.n\n%.n: %.o\n\tn $< $(@D) $(@F) $*\n%.o: %.c\n\tcc $^\nd/x.o: h", "d/x.o < d/x.c h | cc d/x.c h\nd/x.n < d/x.o | n d/x.o d x.n d/x"},
	{"choice", "a.y b.x sa.x", "a.o b.o sa.o", "%.o: %.x\n\tx\n%.o: %.y\n\ty\ns%.o: s%.x\n\ts", "a.o < a.y | y\nb.o < b.x | x\nsa.o < sa.x | s"},
	{"pattern outputs", "p.y", "", "all: p.c p.h\n%.c %.h: %.y\n\tyacc $<", "p.c p.h < p.y | yacc p.y"},
	{"catch-all", "a.gz", "a", "%: %.gz\n\tgunzip $<", "a < a.gz | gunzip a.gz"},
	{"inverse", "a.csv", "a.tsv", "%.csv: %.tsv\n\tc\n%.tsv: %.csv\n\tt", "a.tsv < a.csv | t"},
	{"static", "a.c b.c", "", "a.o b.o: %.o: %.c\n\tcc $* $<", "a.o < a.c | cc a a.c\nb.o < b.c | cc b b.c"},
	{"clean first", "", "", "clean:\n\trm -f a\na:\n\te > a", "a < | e > a"},
	{"phony", "", "", ".PHONY: go up no\ngo: up both\n\te $^\nup:;u\nno:;n\nboth: a b\na:;a\nb:;b", "< | u\na < | a\nb < | b\n< a b | e a b [after [0]]"},
	{"targets", "", "gf:/home/u/b", "a:;a\nb:;b\nc: lost;c", "b < | b"},
	{"each", "big ref", "", "OUT_HEADER=1\nhits: $(each big) ref\n\tg $^ > $@", "hits < each:big ref | g big ref > hits [header 1]"},
	{"spellings", "a /d/b /home/v", "", "./o: gf:/d/b /d//b ../v /home/u/a x/../a\n\tcat $^ /d/b gf:/d/b ../v /d/* /dev/null >/home/u/o",
		"o < _gf/d/b _gf/home/v a | cat _gf/d/b _gf/home/v a _gf/d/b _gf/d/b _gf/home/v _gf/d/* /dev/null >./o"},
	{"local", "both local:both local:mine local:/opt/t closed/x", "", "o: both mine /opt/t closed/x\n\t/opt/t", "o < both local:mine local:/opt/t closed/x | _gf/opt/t"},
	{"directories", "d/a d/e/b local:l/c", "", "o: d l/ out\n\ttar $^\nout/x:;x\nl/y:;y", "l/y < | y\nout/x < | x\no < d/a d/e/b local:l/c l/y out/x | tar d l out"},
	{"own output", "a.txt .h.txt", "", "all.txt: *.txt\n\tcat $^\nlast.txt: all.txt;l\nb.txt:;b", "b.txt < | b\nall.txt < a.txt b.txt | cat a.txt b.txt\nlast.txt < all.txt | l"},
	{"outputs match", "a.txt", "", "IN := $(wildcard *.txt)\nall: $(IN:.txt=.up.txt)\n%.up.txt: %.txt\n\tup $(IN)", "a.up.txt < a.txt | up a.txt"},
	{"made by patterns", "a.in", "", "all: sum a.n\nsum: $(wildcard *.mid) $(wildcard *.none)\n\ts $^\n%.n: %.mid;n\n%.mid: %.in;m", "a.mid < a.in | m\nsum < a.mid | s a.mid\na.n < a.mid | n"},
	{"wildcard in a pattern", "", "", "all: a.sum\n%.sum: %.part?\n\ts $^\na.part1 a.part2 b.part1:;p", "a.part1 a.part2 b.part1 < | p\na.sum < a.part1 a.part2 | s a.part1 a.part2"},
	{"output directory", "s/in", "", "all: $(addsuffix .n,$(addprefix out/,$(wildcard *)))\nout/%.n: %/*\n\tn $^", "out/s.n < s/in | n s/in"},
	{"cluster wildcard", "/d/1/x /d/2/x /d/3/y", "", "IN=$(wildcard gf:/d/*/x)\no: $(IN)\n\tcat $(IN)", "o < _gf/d/1/x _gf/d/2/x | cat _gf/d/1/x _gf/d/2/x"},
	{"local wildcard", "local:a.c local:a[1]", "", "all: $(patsubst %.c,%.o,$(wildcard *.c))\n%.o: %.c a[1];cc", "a.o < local:a.c local:a[1] | cc"},
	{"odd names", "k=1.in", "", "\"a b\" c\\ d: $(filter k=%,$(wildcard *.in))\n\tcp $< $@", `a b c d < k=1.in | cp "${GF_NAME_1}" "${GF_NAME_2}" [env GF_NAME_1=k=1.in,GF_NAME_2=a b]`},
}

func TestAccepted(t *testing.T) {
	for _, c := range accepted {
		t.Run(c.name, func(t *testing.T) {
			if got := describe(newWorld(strings.Fields(c.files)...).loadTwice(t, c.text, strings.Fields(c.args)...)); got != c.want {
				t.Errorf("got\n%s\nwant\n%s", got, c.want)
			}
		})
	}
}

var refused = []struct{ text, want string }{
	{"a: b;x\nb: c;x\nc: a;x", "F:1: the rules form a cycle: a -> b -> c -> a"},
	{"a: a;x", "F:1: the rules form a cycle: a -> a"},
	{"all: x\nx: all", "cycle: all -> x -> all"},
	{"\na: lost;x", "F:2: lost is not in the cluster or here"},
	{"a:;x\na: lost", "F:2: lost is not"},
	{"all: a.o\n%.o: %.c;x", "the rule at F:2 would, if there were a.c"},
	{"a: *.none;x", "F:1: *.none matches no file"},
	{"a.x: *.x;x", "F:1: *.x matches only what is made by this rule"},
	{"a:;date=$(date)", "$(date) is not set"},
	{"a$(GF_FRAGMENT):;x", "only when a task runs"},
	{"a: closed/*;x", "F:1: /home/u/closed cannot be listed"},
	{"a:;x\n./a:;y", "F:2: two rules make a: this one, and the one at F:1"},
	{"all: p.c\np.h:;x\n%.c %.h: in;y", "F:3: two rules make p.h"},
	{"a:;x\na/b/c:;y", "F:2: a is a file (F:1), so it cannot be the directory of a/b/c"},
	{"/a _gf/a:;x", "F:1: _gf/a is the name that tasks know /a by"},
	{".:;x", "is a directory"},
	{"*.o:;x", "an output cannot have a wildcard"},
	{"a:\n\te $(TYPO)", "F:2: $(TYPO) is not set"},
	{"a:\n\te \"$1\"", "F:2: $1 is not set; set it, or write $$1"},
	{"a:\n\te $(date +%s)", "write $$(date +%s)"},
	{"a:\n\te $?", "F:2: $? is not supported"},
	{"a:\n\te $<", "the rule has none"},
	{"a: $@.c;x", "only in a command"},
	{"a:;e $(each in)", "belongs among"},
	{"X=$(X)\na:;$X", "X refers to itself"},
	{"a:;$(X", "never closed"},
	{"CORES=many\na:;x", "F:1: CORES is many"},
	{"MEMORY=-1\na:;x", "F:1: MEMORY is -1"},
	{"include x", "F:1: include is not supported"},
	{"ifeq (a,b)", "ifeq is not"},
	{"define X\nendef", "define is not"},
	{"X := $(shell ls)", "F:1: $(shell) is not"},
	{"X != ls", "!= is not"},
	{"a:: in;x", "double-colon"},
	{".c.o:\n\tx", "suffix rule"},
	{"a: in | d;x", "order-only"},
	{"a: X = 1", "target-specific"},
	{".ONESHELL:", ".ONESHELL is not"},
	{".MAKEFLOW GPUS 1", ".MAKEFLOW GPUS is not"},
	{"a:\n\tMAKEFLOW sub", "F:2: a nested MAKEFLOW"},
	{".PHONY: F\na: F;x", "forcing a rule"},
	{"a: in->a;x", "cannot be renamed"},
	{"a.o b.x: %.o: in;x", "b.x does not match %.o"},
	{"\techo hello", "F:1: want OUTPUTS: INPUTS"},
	{"a:\x00", "not text"},
	{"", "F: there is nothing to do"},
	{"f=$(call f)\na:;$f", "nested more than 100 deep"},
	{"X:=1234567890\n" + strings.Repeat("X:=$X$X\n", 40), "more than 64 MiB"},
	{"X=\n" + strings.Repeat("X=$X$X\n", 60) + "a:;$X", "expand to too much"},
	{strings.Repeat("n", 256) + ":;x", "longer than 255 bytes"},
}

func TestRefused(t *testing.T) {
	for _, c := range refused {
		if _, err := newWorld("in").load(c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %s", c.text, err, c.want)
		}
	}
}
