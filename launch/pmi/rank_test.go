package pmi

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"gridfield/internal/wire"
)

const initLine = "cmd=init pmi_version=1 pmi_subversion=1 \n"

// caller is a rank, and the replies that it has not read.
type caller struct {
	*Rank
	unread bytes.Buffer
}

func newNode(size int) *Node {
	return NewNode(&wire.Launch{Job: 9, Size: uint32(size), ProcessMapping: "(vector,(0,2,1))"}, func() {})
}

func join(n *Node, rank int) *caller {
	c := &caller{Rank: n.Join(uint32(rank))}
	c.Connect(&c.unread)
	return c
}

func (c *caller) say(text string) string {
	c.Hear([]byte(text))
	defer c.unread.Reset()
	return c.unread.String()
}

// transcript has each request followed by its reply.
const transcript = `cmd=init pmi_version=1 pmi_subversion=1
cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0
cmd=get_maxes
cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=1024
cmd=get_appnum
cmd=appnum appnum=0
cmd=get_universe_size
cmd=universe_size size=1
cmd=get_my_kvsname
cmd=my_kvsname kvsname=gf_9
cmd=get kvsname=gf_9 key=PMI_process_mapping
cmd=get_result rc=0 msg=success value=(vector,(0,2,1))
cmd=get kvsname=gf_9 key=-bcast-1-0
cmd=get_result rc=-1 msg=not_found value=unknown
cmd=put kvsname=gf_9 key=-bcast-1-0 value=2F64=
cmd=put_result rc=0 msg=success
cmd=put kvsname=gf_9 value=keyless
cmd=put_result rc=-1 msg=bad_length
cmd=barrier_in
cmd=barrier_out
cmd=get kvsname=gf_9 key=-bcast-1-0
cmd=get_result rc=0 msg=success value=2F64=
cmd=finalize
cmd=finalize_ack`

func TestTranscriptByteByByte(t *testing.T) {
	c, lines := join(newNode(1), 0), strings.Split(transcript, "\n")
	for ; len(lines) > 0; lines = lines[2:] {
		var got string
		for _, letter := range lines[0] + " \n" {
			got += c.say(string(letter))
		}
		if got != lines[1]+"\n" {
			t.Fatalf("%s: got %q, want %q", lines[0], got, lines[1])
		}
	}
	if failure := c.Leave(true); failure != nil {
		t.Fatal(failure)
	}
}

func TestFailures(t *testing.T) {
	largePut := "cmd=put key=k value=" + strings.Repeat("v", maxValue-1) + "\n"
	for _, test := range []struct {
		input, reason string
		code          int32
	}{
		{initLine + "cmd=abort exitcode=7 error_msg=it had exitcode=9\n", "MPI_Abort with code 7", 7},
		{initLine + "cmd=abort exitcode=-1\n", "code -1", 255},
		{initLine + "cmd=abort exitcode=256\n", "code 256", 1},
		{initLine + "mcmd=spawn\n", `"spawn", which is not supported`, 1},
		{initLine + "cmd=barrier_in\ncmd=barrier_in\n", "inside a barrier", 1},
		{initLine + strings.Repeat(largePut, maxStore/maxValue), "over 32 MiB", 1},
		{initLine, "without calling MPI_Finalize", 1},
		{"cmd=init pmi_version=2\n", `version "2"`, 1},
		{"cmd=get key=k\n", "before init", 1},
		{strings.Repeat("x", maxLine+1), "over 2048 bytes", 1},
	} {
		c := join(newNode(2), 0)
		c.say(test.input)
		if got := c.Leave(true); got == nil || got.ExitCode != test.code || !strings.Contains(got.Reason, test.reason) {
			t.Errorf("%.80q: got %v, want code %d and %q", test.input, got, test.code, test.reason)
		}
	}
}

// FuzzHear checks that how the input is cut changes nothing, and that no line gets more than one reply.
func FuzzHear(f *testing.F) {
	f.Add(transcript, uint(50))
	f.Add(initLine+"cmd=put key=a value=b\ncmd=barrier_in\ncmd=get key=a\ncmd=abort exitcode=3\n", uint(7))
	f.Fuzz(func(t *testing.T, input string, cut uint) {
		cut %= uint(len(input) + 1)
		whole, parted := join(newNode(1), 0), join(newNode(1), 0)
		replies := whole.say(input)
		want := fmt.Sprint(replies, whole.Leave(true))
		if got := fmt.Sprint(parted.say(input[:cut])+parted.say(input[cut:]), parted.Leave(true)); got != want {
			t.Fatalf("cut at %d: %q, whole: %q", cut, got, want)
		}
		if strings.Count(replies, "\n") > strings.Count(input, "\n") {
			t.Fatalf("too many replies: %q", replies)
		}
	})
}
