# Prints an archive of a stopped cluster that has some of everything, with its sources and its answers.
# formats_test.go runs it as root on a made-up host, with the offset of that host's clock as $1.
exec 3>&1 >&2
cd /home/alice
unset OLDPWD
export HOME=$PWD USER=alice LOGNAME=alice GF_CONFIG=$PWD/cluster/profile.json TZ=UTC LC_ALL=C
mkdir -p clocks source/deep/er mounted lasting passing
ln -s -- "$1" clocks/all
# Whoever makes a cluster is its owner.
setpriv --reuid alice --regid alice --clear-groups gf up --dir cluster --sites east=2,west=1 --slots 2 --set tree.fanout=8
gf down
chown -R 0:0 .
gf up

seq 300 >source/lines.log
yes 'many blocks' | head -c 600000 >source/blocks.bin
printf 'id,text\n1,"two\nlines"\n2,b\n3,c\n4,d\n' >source/table.csv
printf '@r%d\nACGT\n+\n@@@@\n' 1 2 3 4 | tee source/left.fq >source/right.fq
printf '\0\1\377' >"source/deep/er/$(printf 'odd\n\377')"
printf '#!/bin/sh\necho shipped\n' >source/tool
chmod 755 source/tool
: >source/empty
ln -s deep/er source/link
gf put -r source /data
gf put -n 3 source/lines.log source/table.csv source/left.fq /data/
gf put --like /data/left.fq source/right.fq /data/
gf ln /data/lines.log /hard.log
gf cp /data/table.csv /copy.csv
gf xattr set /data/lines.log user.colour red

gf user add ann --profile ann.json
gf user add bea --admin --account bob --profile bea.json
gf user add gone --profile gone.json
gf user rm gone
gf group add lab ann bea
gf quota set ann --bytes 100 --files 10
gf quota set --group lab --bytes 1G
gf mkdir -m 2770 /lab
gf chown :lab /lab
gf rep --copies 1 --site west /lab
echo notes | GF_CONFIG=ann.json GF_TEST_CLOCKS=$HOME/clocks gf put - /lab/notes
gf rep --copies 3 --wait /data/table.csv

# A restore makes a snapshot, so what is above is in that, and what follows is in raft's log.
gf backup backup
gf down
gfd restore backup
gf up
rm -r cluster/m1.old-*

gf mount --log mount.log mounted
mkdir mounted/special
mkfifo mounted/special/fifo
mknod mounted/special/null c 1 3
chown 1234:5678 mounted/special/fifo
touch -d '2001-02-03 04:05:06.123456789' mounted/special/dated
seq 301 310 | tee -a source/lines.log >>mounted/data/lines.log
gf umount mounted

gf queue set night --groups lab --time 12h --slots 4 --window 'mon-fri 18:00-08:00' --zone Europe/Paris
gf resource set licence 2
printf 'total: counts\n\tpaste -s counts >total\ncounts: $(each /data/lines.log)\n\twc -l <$< >counts\n' >Makeflow
gf flow run --dir /flow
cp source/tool .
touch obstacle
# The jobs are 2, which is done, 3, which fails on this host, and 4 and 5, which wait.
submit() { env --chdir / gf submit "$@"; }
gf wait "$(submit sh -c 'tail -n 1 "$0"; echo warning >&2' gf:/data/lines.log)"
gf wait "$(submit --array 0-1 -o /retried sh -c 'echo $GF_RANK; echo try >&2; [ $GF_RANK = 0 ] || [ ! -e /home/alice/obstacle ]')" && exit 1
WORD=kept submit --hold --res licence=1 --ship "$HOME/tool" sh -c './tool; echo $WORD'
submit --after 4 -N 1 cat gf:/copy.csv
gf rep --wait /
gf backup backup

# ask DIR SCRIPT records an answer. Those that are lasting are the same after a restore.
ask() {
	asked=$((asked + 1))
	echo "$2" >"$1/$asked.sh"
	sh -e "$1/$asked.sh" >"$1/$asked.out"
}
ask lasting 'gf find / --json'
ask lasting 'gf where --json /data/*.* /lab/notes /flow/counts'
ask lasting 'gf stat --json /flow/total'
ask lasting 'gf cat /hard.log /copy.csv /lab/notes /flow/total'
ask lasting 'gf xattr get /hard.log user.colour'
ask lasting 'gf rep --json /lab /data/table.csv'
ask lasting 'for list in user group quota resource config; do gf $list --json; done'
ask lasting 'for id in 1 2; do gf job --json $id; done'
ask lasting 'for id in 2 3; do gf logs $id 2>stderr; cat stderr; done'
ask lasting 'gf queue --json'
ask passing 'for id in 3 4 5; do gf job --json $id; done'
ask passing 'gf acct --json --by user,job'

gf down
printf "log_level = 'warn'\nslots = 3\n" >cluster/n3/gfd.toml
rm -f cluster/env cluster/*/log cluster/*/pid cluster/*/metrics.url cluster/*/cgroups
tar --numeric-owner --owner 0 --group 0 --mtime @0 --sort name -cf - cluster backup ann.json gone.json Makeflow source lasting passing | gzip -9n >&3
