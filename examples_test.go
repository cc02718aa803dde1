package gridfield_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// example runs a script from examples/, or skips the test if a tool that it needs is missing.
func (c *cluster) example(needs []string, script string, args ...string) string {
	c.Helper()
	for _, tool := range needs {
		if _, err := exec.LookPath(tool); err != nil {
			c.Skipf("%s is not installed", tool)
		}
	}
	script, err := filepath.Abs(filepath.Join("examples", script))
	c.check(err)
	return c.run(append([]string{"sh", script}, args...)...)
}

func (c *cluster) write(name, text string) { c.check(os.WriteFile(c.path(name), []byte(text), 0o600)) }

func TestLogReportExample(t *testing.T) {
	c := newCluster(t, 3)
	var log strings.Builder
	for i := range 7000 {
		fmt.Fprintf(&log, "10.0.0.%d - - [01/Mar/2026:10:00:00 +0000] \"GET /%d HTTP/1.1\" %d 512\n", i%250, i, []int{200, 200, 200, 200, 404, 404, 500}[i%7])
	}
	c.write("access.log", log.String())
	c.same(c.example(nil, "log-report.sh", "access.log"), "200 4000\n404 2000\n500 1000\n")
}

func TestCSVSummaryExample(t *testing.T) {
	c := newCluster(t, 3)
	table := []string{"id,note,region,amount"}
	for i, random := 0, rand.New(rand.NewPCG(1, 1)); i < 5000; i++ {
		note := []string{"plain", `"a, b"`, "\"two\nlines\"", `"say ""hi"""`}[random.IntN(4)]
		table = append(table, fmt.Sprintf("%d,%s,%c,%d", i, note, "NESW"[random.IntN(4)], random.IntN(200)))
	}
	c.write("orders.csv", strings.Join(table, "\n")+"\n")
	got := c.example([]string{"mlr"}, "csv-summary.sh", "orders.csv")
	c.same(c.run("gf", "cat", "large.csv"), c.run("mlr", "--csv", "filter", "$amount >= 100", "orders.csv"))
	c.same(got, c.run("sh", "-c", `mlr --csv filter '$amount >= 100' then stats1 -a sum -f amount -g region then sort -f region then rename amount_sum,amount orders.csv`))
	if strings.Count(got, "\n") != 5 {
		t.Fatalf("want a header and 4 regions, got %q", got)
	}
}

func TestPairedReadsExample(t *testing.T) {
	c := newCluster(t, 3)
	const pairs = 2000
	random, genome := rand.New(rand.NewPCG(2, 2)), make([]byte, 30000)
	for i := range genome {
		genome[i] = "ACGT"[random.IntN(4)]
	}
	var first, second strings.Builder
	for i := range pairs {
		// The mates differ in length, so that equal bytes would not be equal reads. Qualities start with @.
		at := random.IntN(len(genome) - 300)
		left, right := genome[at:at+50+random.IntN(40)], slices.Clone(genome[at+200:at+250+random.IntN(40)])
		slices.Reverse(right)
		fmt.Fprintf(&first, "@r%d\n%s\n+\n%s\n", i, left, strings.Repeat("@", len(left)))
		fmt.Fprintf(&second, "@r%d\n%s\n+\n%s\n", i, strings.NewReplacer("A", "T", "T", "A", "C", "G", "G", "C").Replace(string(right)), strings.Repeat("@", len(right)))
	}
	c.write("ref.fa", ">ref\n"+string(genome)+"\n")
	c.write("1.fq", first.String())
	c.write("2.fq", second.String())
	c.run("gzip", "-k", "2.fq")
	c.example([]string{"bowtie2", "samtools"}, "paired-reads.sh", "ref.fa", "1.fq", "2.fq.gz")
	c.same(c.run("sh", "-c", "samtools view aligned.bam | sort"),
		c.run("sh", "-c", "bowtie2-build -q ref.fa ref && bowtie2 --quiet --no-hd -x ref -1 1.fq -2 2.fq | sort"))
	c.same(c.run("samtools", "view", "-c", "-f", "2", "aligned.bam"), fmt.Sprintln(2*pairs))
}

// checkQuickStart is given TestInstalled's clone, so that the source is not compiled once more for it.
func checkQuickStart(t *testing.T, clone string) {
	scratch := t.TempDir()
	example := exec.CommandContext(t.Context(), "sh", filepath.Join(clone, "examples", "quickstart.sh"))
	example.Env = append(os.Environ(), "TMPDIR="+scratch)
	out, err := example.CombinedOutput()
	left, _ := os.ReadDir(scratch)
	if err != nil || len(left) > 0 || !strings.Contains(string(out), "The two answers agree") || strings.Count(string(out), " yes ") != 8 {
		t.Fatalf("%v, leaving %v:\n%s", err, left, out)
	}
}

func TestWordCountExample(t *testing.T) {
	c := newCluster(t, 3)
	c.write("book.txt", strings.Repeat("The cat saw the other cat, and the dog.\n", 1000))
	c.run("gf", "put", "-n", "8", "book.txt", "book.txt")
	rules, err := filepath.Abs(filepath.Join("examples", "word-count.mf"))
	c.check(err)
	c.flow("10 tasks ran", rules)
	c.flow("1 task ran, 9 up to date", rules, "TOP=3")
	c.same(c.run("gf", "cat", "top.txt"), "3000 the\n2000 cat\n1000 and\n")
}
