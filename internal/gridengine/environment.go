package gridengine

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"gridfield/client"
	"gridfield/internal/lazy"
)

// Undefined is the task number of a job that is no array.
const Undefined = "undefined"

// Arch returns Grid Engine's name for Linux on an architecture that Go names.
func Arch(goarch string) string { return "lx-" + goarch }

// literal returns the template that comes to a text.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

// setSurroundings sets the directory, the files of the standard streams and the environment.
func (t *translation) setSurroundings() (err error) {
	dir := cmp.Or(t.Dir, "~")
	for _, home := range []string{"~", "$HOME"} {
		if dir == home || strings.HasPrefix(dir, home+"/") {
			dir = os.Getenv("HOME") + dir[len(home):]
		}
	}
	if t.job.Dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if t.Stdin != "" {
		t.job.StdinFile = t.pathTemplate(t.Stdin)
	}
	if t.job.StdoutFile = t.outputTemplate(t.Stdout, "o"); !t.Join {
		t.job.StderrFile = t.outputTemplate(t.Stderr, "e")
	}
	t.job.Env, t.job.Variables = t.environment(), t.variables()
	return nil
}

// forAnyHost picks from [[HOST]:]PATH,... the path that names no host, or else the first.
func forAnyHost(list string) string {
	var first string
	for item := range strings.SplitSeq(list, ",") {
		host, path, found := strings.Cut(item, ":")
		switch {
		case !found && first == "" || strings.Contains(host, "/") && first == "":
			// With no host in sight, a comma is part of the name.
			return list
		case !found || strings.Contains(host, "/"):
			return item
		case host == "":
			return path
		}
		first = cmp.Or(first, path)
	}
	return first
}

var pathName = lazy.Regexp(`^~/|^~$|\$\{\w+\}|\$(HOME|USER|JOB_ID|JOB_NAME|HOSTNAME|TASK_ID|SGE_TASK_ID)|\$`)

// pathTemplate is absolute, so that a node which lacks the directory fails the job rather than lose its output.
func (t *translation) pathTemplate(list string) string {
	home := literal(os.Getenv("HOME"))
	values := map[string]string{
		"~": home, "~/": home + "/", "HOME": home, "USER": literal(t.cluster.User()), "JOB_NAME": literal(t.job.Name),
		"JOB_ID": "${GF_JOB}", "HOSTNAME": "${GF_NODE}", "TASK_ID": t.taskTemplate(), "SGE_TASK_ID": t.taskTemplate(),
	}
	template := pathName().ReplaceAllStringFunc(forAnyHost(list), func(match string) string {
		return cmp.Or(values[strings.Trim(match, "${}")], literal(match))
	})
	if !filepath.IsAbs(template) {
		template = strings.TrimSuffix(literal(t.job.Dir), "/") + "/" + template
	}
	return template
}

func (t *translation) outputTemplate(list, letter string) string {
	template := t.pathTemplate(list)
	if info, err := os.Stat(strings.ReplaceAll(template, "$$", "$")); !strings.HasSuffix(template, "/") && (err != nil || !info.IsDir()) {
		return template
	}
	template = strings.TrimSuffix(template, "/") + "/" + literal(t.job.Name) + "." + letter + "${GF_JOB}"
	if t.Tasks.IsArray() {
		template += ".${GF_RANK}"
	}
	return template
}

func (t *translation) taskTemplate() string {
	if t.Tasks.IsArray() {
		return "${GF_RANK}"
	}
	return Undefined
}

func (t *translation) environment() []string {
	user := t.cluster.User()
	env := []string{
		"HOME=" + os.Getenv("HOME"), "PATH=" + cmp.Or(os.Getenv("PATH"), "/usr/local/bin:/bin:/usr/bin"),
		"USER=" + user, "LOGNAME=" + user, "SHELL=" + cmp.Or(forAnyHost(t.Shell), defaultShell),
	}
	if t.ExportAll {
		// A job that submits another does not hand down its parallel environment.
		env = append(env, slices.DeleteFunc(os.Environ(), func(v string) bool {
			return strings.HasPrefix(v, "PE=") || strings.HasPrefix(v, "PE_HOSTFILE=")
		})...)
	}
	env = append(env, t.Env...)
	for _, name := range []string{"HOME", "LOGNAME", "MAIL", "PATH", "SHELL", "TZ"} {
		if value, set := os.LookupEnv(name); set {
			env = append(env, "SGE_O_"+name+"="+value)
		}
	}
	host, _ := os.Hostname()
	here, _ := os.Getwd()
	script := t.Command
	if !t.Binary && script != StdinName && !filepath.IsAbs(script) {
		script = filepath.Join(here, script)
	}
	first, last, step := Undefined, Undefined, Undefined
	if t.Tasks.IsArray() {
		first, last, step = strconv.Itoa(t.Tasks.First), strconv.Itoa(t.Tasks.Last), strconv.Itoa(t.Tasks.Step)
	}
	if t.Parallel != "" {
		env = append(env, "PE="+t.Parallel)
	}
	return append(env,
		"SGE_O_HOST="+host, "SGE_O_WORKDIR="+here, "SGE_CWD_PATH="+t.job.Dir, "SGE_CELL=default", "SGE_ACCOUNT="+cmp.Or(t.Account, "sge"),
		"ARC="+Arch(runtime.GOARCH), "SGE_ARCH="+Arch(runtime.GOARCH), "ENVIRONMENT=BATCH", "RESTARTED=0",
		"JOB_NAME="+t.job.Name, "REQNAME="+t.job.Name, "REQUEST="+t.job.Name, "JOB_SCRIPT="+script,
		"QUEUE="+t.queue, "NHOSTS=1", "NQUEUES=1", "NSLOTS="+strconv.Itoa(max(1, t.job.CPUs)),
		"SGE_TASK_FIRST="+first, "SGE_TASK_LAST="+last, "SGE_TASK_STEPSIZE="+step,
	)
}

func (t *translation) variables() []client.Variable {
	variables := []client.Variable{
		{Name: "JOB_ID", Template: "${GF_JOB}"},
		{Name: "SGE_TASK_ID", Template: t.taskTemplate()},
		{Name: "HOSTNAME", Template: "${GF_NODE}"},
		{Name: "TMP", Template: "${TMPDIR}"},
		{Name: "SGE_STDIN_PATH", Template: cmp.Or(t.job.StdinFile, os.DevNull)},
		{Name: "SGE_STDOUT_PATH", Template: t.job.StdoutFile},
		{Name: "SGE_STDERR_PATH", Template: cmp.Or(t.job.StderrFile, t.job.StdoutFile)},
	}
	if t.Parallel != "" {
		line := fmt.Sprintf("${GF_NODE} %d %s@${GF_NODE} UNDEFINED\n", t.job.CPUs, literal(t.queue))
		variables = append(variables, client.Variable{Name: "PE_HOSTFILE", Template: line, File: true})
	}
	return variables
}

// PathOf words the template of a stream's file as -o takes it.
func PathOf(template string) string {
	return strings.NewReplacer("$$", "$", "${GF_JOB}", "$JOB_ID", "${GF_RANK}", "$TASK_ID", "${GF_NODE}", "$HOSTNAME").Replace(template)
}
