package cli

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gridfield/client"
)

func TestParseList(t *testing.T) {
	for text, want := range map[string]string{"0": "[{0 0}]", "1,3,5-8": "[{1 1} {3 3} {5 8}]", "010 - 011 , 2": "[{10 11} {2 2}]"} {
		if got, err := ParseList(text); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "1,", "-1", "1-", "3-2", "1-2-3", "0x1", "1 2", "2147483648", "4294967297"} {
		if got, err := ParseList(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"4096": 4096, "010": 10, "64M": 64 << 20, "64mb": 64 << 20, "1GiB": 1 << 30, "1.5k": 1536,
		"": 0, "0": 0, "-1": 0, "0.1": 0, "M": 0, "1X": 0, "NaN": 0, "1e30": 0, "99999P": 0,
	} {
		if got, err := ParseSize(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
}

func FuzzParseList(f *testing.F) {
	f.Add("1,3, 5-8")
	f.Add("0-2147483647")
	f.Fuzz(func(t *testing.T, text string) {
		list, err := ParseList(text)
		if err != nil {
			return
		}
		var items []string
		for _, r := range list {
			items = append(items, fmt.Sprint(r.First, "-", r.Last))
		}
		if again, err := ParseList(strings.Join(items, ",")); err != nil || !slices.Equal(again, list) || len(list) != strings.Count(text, ",")+1 {
			t.Errorf("got %v, and from that %v, %v", list, again, err)
		}
	})
}

func FuzzParseSize(f *testing.F) {
	for _, seed := range []string{"1", "1023.99k", "1024P", "1 "} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		size, err := ParseSize(text)
		if err != nil || size > 1<<59 {
			return
		}
		if again, err := ParseSize(FormatSize(size)); err != nil || max(again-size, size-again) > 1+size/1000 {
			t.Errorf("got %d, and from that %d, %v", size, again, err)
		}
	})
}

func TestParseJobIDs(t *testing.T) {
	for text, want := range map[string]string{
		"7": "[7]", "7,10-12,last": "[7 10 11 12 0]", "2147483647": "[2147483647]",
		"": "[]", "0": "[]", "0-3": "[]", "7,": "[]", "last-9": "[]", "1-2147483647": "[]", "1-60000,1-60000": "[]",
	} {
		if got, err := ParseJobIDs(text); fmt.Sprint(got) != want || (err != nil) != (want == "[]") {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func FuzzParseJobIDs(f *testing.F) {
	f.Add("7,10-12, last")
	f.Fuzz(func(t *testing.T, text string) {
		ids, err := ParseJobIDs(text)
		if err != nil {
			return
		}
		numbered := slices.DeleteFunc(slices.Clone(ids), func(id client.JobID) bool { return id == client.LastJob })
		if len(ids) == 0 || len(numbered) > maxJobIDs || len(ids)-len(numbered) != strings.Count(text, "last") {
			t.Errorf("got %v", ids)
		}
	})
}
