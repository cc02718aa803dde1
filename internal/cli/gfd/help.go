package gfd

const usage = `Usage: gfd COMMAND [flags]

gfd is Gridfield's daemon: a metadata server, or a node. For a cluster on one machine, "gf up" does all of this.

  init      make a new cluster's first metadata server
  join      make this machine a node, or a further metadata server
  serve     run the daemon
  check     see whether the daemon could start with its settings
  profile   write a new profile for the cluster's owner
  restore   go back to the metadata that "gf backup" saved
  sweep     end the tasks that a node which died has left running
  version   say which source it was built from

On the first machine:  gfd init, then gfd serve, and beside it: gf token
On every node:         gfd join TOKEN, then gfd serve
Then:                  gf nodes

For a command's flags, run: gfd COMMAND --help
`

const dirHelp = `  --dir DIR          the daemon's directory: for root /var/lib/gridfield/meta or /var/lib/gridfield/node,
                     and for others the same names in ~/.local/share/gridfield
`

const initHelp = `Usage: gfd init [flags]

Makes the directory of a new cluster's first metadata server, and the admin's profile. It starts nothing.
Next, run "gfd serve", and then "gf token" to add nodes.

` + dirHelp + `  --listen ADDR      HOST, HOST:PORT or :PORT (default :7610); gossip takes the next port, for TCP and UDP
  --advertise ADDR   HOST or HOST:PORT, where nodes and users reach it (default: this machine's one address)
  --profile FILE     where to write the profile (default ~/.config/gridfield/profile.json)
`

const joinHelp = `Usage: gfd join TOKEN|- [flags]

Enrols this machine with a token from "gf token", and makes the daemon's directory. It starts nothing.
With -, it reads the token from stdin, which keeps it out of process lists. Next, run "gfd serve".
Run again, it lets a node back in, with its data, whose certificate has expired or whose metadata servers have all moved.

` + dirHelp + `  --name NAME        its name in the cluster (default: the host's for a node; meta2, meta3... for a metadata server)
  --listen ADDR      HOST, HOST:PORT or :PORT (default :7612, or :7610 for a metadata server);
                     gossip takes the next port, for TCP and UDP
  --advertise ADDR   HOST or HOST:PORT, where the others reach it (default: the address from which it reaches the leader)

For a node:
  --site SITE        the site that it is in (default local)
  --slots N          how many tasks run at once (default: its CPUs)
  --mem SIZE         the memory that tasks may ask for in all (default: the machine's)
  --disk DIR         keep replicas in DIR; give it once for each disk (default: the daemon's directory)

All but the name can be changed later, in gfd.toml in the daemon's directory.
`

const serveHelp = `Usage: gfd serve [flags]

Runs the metadata server or node that "gfd init" or "gfd join" made, in the foreground, until SIGTERM.
SIGUSR2 restarts it as "gf restart" would, without losing a task.
Its settings are in gfd.toml in its directory. To see that it is up, run "gf meta" or "gf nodes".

` + dirHelp + `  --tethered         also stop at the end of stdin
`

const checkHelp = `Usage: gfd check [flags]

Reads the daemon's config and gfd.toml, looks at its disks, and prints "ok" or what is wrong. It changes nothing.
A daemon runs this before it restarts, and stays as it is if that fails.

` + dirHelp

const profileHelp = `Usage: gfd profile FILE [flags]

On a metadata server, writes a new profile for the cluster's owner, for when the last is lost or has expired.
To use it, run: export GF_CONFIG=FILE

` + dirHelp

const restoreHelp = `Usage: gfd restore FILE [flags]

Goes back to the metadata that "gf backup" saved in FILE. Stop every metadata server first.
Next, run "gfd serve", or "gf up" for a cluster which that made. The nodes may keep running.

  --dir DIR          a metadata server's directory, or a cluster's of "gf up" (default: the usual one for the backup's kind)
  --listen ADDR      as for "gfd init", if the directory is gone
  --advertise ADDR   (default: the address that a server in the backup had on this machine)
`

const sweepHelp = `Usage: gfd sweep [flags]

Ends the tasks that a node which died has left running. "gfd serve" does so too, as it starts.

` + dirHelp

const versionHelp = `Usage: gfd version [flags]

Says which source this program was built from. For the daemons that are running, see "gf nodes" and "gf meta".

  --json             print JSON
`
