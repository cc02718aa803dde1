package gridfield_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

const snakefile = `
rule all:
    input: "total.txt"

rule numbers:
    output: "numbers.{n}"
    shell: "seq {wildcards.n} >{output}"

rule sum:
    input: "numbers.{n}"
    output: "sum.{n}"
    shell: "awk '{{s += $1}} END {{print s}}' {input} >{output}"

rule total:
    input: expand("sum.{n}", n=[10, 100])
    output: "total.txt"
    shell: "(cat {input}; echo job $JOB_ID in $QUEUE) >{output}"
`

func TestSnakemakeRunsAPipeline(t *testing.T) {
	skipIfShort(t)
	if _, err := exec.LookPath("snakemake"); err != nil {
		t.Skip("snakemake is not installed")
	}
	c := newCluster(t, 2)
	c.run("gf", "links", "bin")
	c.write("Snakefile", snakefile)
	c.run("env", "PATH="+c.path("bin")+":"+os.Getenv("PATH"), "HOME="+c.work, "snakemake", "--jobs", "4", "--cluster", "qsub -terse -cwd -V")
	c.same(c.run("cat", "total.txt"), "55\n5050\njob 5 in all.q\n")
	// Snakemake goes by marker files, so the last job may outlast it.
	c.await("five jobs succeeded", func() bool { return strings.Count(c.run(c.path("bin/qacct"), "-j"), "\nexit_status  0 ") == 5 })
}
