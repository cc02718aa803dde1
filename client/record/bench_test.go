package record

import (
	"bytes"
	"strings"
	"testing"
)

var samples = []struct{ name, mode, record string }{
	{"lines", "lines", `10.0.0.1 - - [01/Jan/2024:10:00:00 +0000] "GET /index.html HTTP/1.1" 200 1043` + "\n"},
	{"csv", "csv", "10432,Smith,Springfield,2024-01-01,1043.25,shipped,standard\n"},
	{"csv-crlf", "csv", "10432;Smith;Springfield;2024-01-01;1043.25;shipped;standard\r\n"},
	{"csv-one-quoted", "csv", "10432,\"Smith, J\",Springfield,2024-01-01,1043.25,shipped,standard\n"},
	{"csv-some-quoted", "csv", "10432,\"Smith, J\",Springfield,2024-01-01,1043.25,\"a \"\"b\"\"\nc\",standard\n"},
	{"csv-all-quoted", "csv", `"10432","Smith","Springfield","2024-01-01","1043.25","shipped","standard"` + "\n"},
	{"fasta", "fasta", ">sequence\n" + strings.Repeat(strings.Repeat("ACGT", 15)+"\n", 5)},
	{"fastq", "fastq", "@read.1234 length=100\n" + strings.Repeat("ACGT", 25) + "\n+\n" + strings.Repeat("@I+F", 25) + "\n"},
	{"start", "start:2024-", "2024-01-01 10:00:00 ERROR the request failed\n\tat example.Main.run(Main.java:10)\n"},
	{"fixed", "fixed:100", strings.Repeat("x", 100)},
}

func BenchmarkCutter(b *testing.B) {
	for _, s := range samples {
		b.Run(s.name, func(b *testing.B) {
			input := bytes.Repeat([]byte(s.record), 16<<20/len(s.record))
			b.SetBytes(int64(len(input)))
			for b.Loop() {
				cutter := NewCutter(bytes.NewReader(input), mustParse(s.mode), DefaultHeader)
				for more := true; more; {
					var err error
					if more, err = cutter.Next(cutter.Offset() + 4<<20); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}

func BenchmarkCounter(b *testing.B) {
	for _, s := range samples {
		b.Run(s.name, func(b *testing.B) {
			input, counter := bytes.Repeat([]byte(s.record), bufferSize/len(s.record)), NewCounter(mustParse(s.mode))
			b.SetBytes(int64(len(input)))
			for b.Loop() {
				counter.Add(input)
			}
		})
	}
}
