package jobflags

// Help describes the flags that both commands have.
const Help = `Arguments reach the program as they are, with no shell. These become local paths, also after "=":
  gf:/PATH           the task's fragment of the input, or the whole of any other file or tree
  gfparts:/PATH      one argument per fragment
  gfout:/PATH        a file for the task to write, which becomes its fragment of PATH

Which tasks run (by default, one per fragment of the only gf: argument, or else one):
  -G PATH            the input: a file, directory or glob; it is stdin unless it is an argument;
                     repeat it to pair fragment i of several files
  -I LIST            only these fragments, such as 0,3,5-8
  -N, -n COUNT       this many ranks, started together
  --ppn COUNT        deal the ranks over the nodes this many at a time
  --mpi              start the input's tasks together, as one MPI job
  --gang             share the slots with other such jobs, in time slices; all ranks run and stop together
  --site SITE        use only the nodes of this site
  -H FILE            one rank on the node named on each line of FILE
  --array LIST       independent tasks with these ranks; one range may have a step, as in 1-9:2
  --rsl FILE         the subjobs of this RSL request, each with its own site and program, as one MPI job
  --dry-run          show where the tasks would run, and stop; with --json, as JSON

Output:
  -o PATH, -e PATH   store each task's stdout, or stderr, as its fragment of PATH
  --out-header N     the first N lines of each output are a header, which appears once
  --label            start each line with the rank
  --label-source     start each line with the input's cluster path
  --stream           print lines as they come
  --lines            end each task's output with a newline

Each task:
  --ship PATH        gets this local file or tree, in a private directory (repeatable)
  --env NAME=VALUE   gets this variable, beside the caller's (repeatable)
  --cpus COUNT       takes this many slots
  --mem SIZE         takes this much memory, such as 4G, and is killed if it uses more
  --res NAME=COUNT   takes this much of a counted resource, such as a licence (repeatable)
  --time DURATION    is stopped after this long, such as 90s or 2h
  --warn DURATION    gets SIGUSR1 this long before that
  --ok-exit LIST     succeeds with these exit codes too
  --retries COUNT    runs again, this many times at most, if it fails
  --fail-fast        ends the job if it fails

The job:
  --name NAME        is listed under this name
  --queue QUEUE      waits in this queue; see: gf queue
  --priority NUMBER  goes before those of your jobs that have a lower one
  --max-running N    runs at most this many tasks at once
  --deadline TIME    fails unless it is over by then: 2h (from now), 18:30, 2030-01-31 or '2030-01-31 18:30'
`

// SubmitHelp goes on from Help, with those that only gf submit has.
const SubmitHelp = `  --begin TIME       starts no earlier
  --after IDS        starts once these jobs have succeeded: a list such as 7,10-12, or last
  --after-any IDS    starts once these jobs are over, however they end
  --hold             waits for gf release
  --json             is printed as JSON, and not only as its ID
`
