package record

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func TestHeaderDoubt(t *testing.T) {
	for _, c := range []struct {
		input, cause string
		likely       int
	}{
		{"a,b\n1,2\n", "", 0},
		{"", "", 0},
		{"name\nAnn\nBob\n", "", 0},
		{"name\n\"Smith, J\"\n\"Doe, J\"\n", "", 0},
		{"tags\na;b\nc\nd;e;f\n", "", 0},
		{",value\n0,5\n1,6\n", "", 0},
		{"#,name\n1,Ann\n", "", 0},
		{"country,2023,2024\nPeru,1,2\n", "", 0},
		{"nan,inf\n1,2\n", "", 0},
		{"a,b\n1,2,\n3,4,\n", "", 0},
		{"x;y;price, EUR\n1,5;2,5;3,5\n", "", 0},
		{"Sales\na,b\n1,2\n", "a title", 2},
		{bom + "Sales;;\r\n;;\r\na;b;c\r\n1;2;3\r\n", "a title", 3},
		{"Sales\n\na;b\n1;\"x\ny\"\n", "a title", 3},
		{"\"Sales, 2024\",\na,b\n1,2\n", "a title", 2},
		{"Sales, 2024\na,b,c\n1,2,3\n", "a title", 2},
		{"Sales, 2024\na;b\n1;2\n", "a title", 2},
		{"Sales, 2024;;\na;b;c\n1;2;3\n", "a title", 2},
		{"# made by x, y\n# today\na,b\n1,2\n", "a comment", 3},
		{"\r\na,b\n1,2\n", "a blank line", 2},
		{",,\na,b,c\n1,2,3\n", "a blank line", 2},
		{"sep=;\na;b\n1;2\n", `"sep=" line`, 2},
		{"1,-2.5,3e4\n4,5,6\n", "only numbers", 0},
		{"1,5;2,5\n3;4\n", "only numbers", 0},
		{"1\n2\n", "only numbers", 0},
	} {
		p := plan{format: mustParse("csv"), header: DefaultHeader}
		got := p.cut(t, c.input)
		doubt, ok := errors.AsType[*HeaderError](got.doubt)
		if got.err != nil || ok != (c.cause != "") ||
			ok && (!strings.Contains(doubt.Cause, c.cause) || doubt.Likely != c.likely || !strings.Contains(doubt.Error(), "--header N")) {
			t.Errorf("%q: got %v and %v, want %q and row %d", c.input, got.err, got.doubt, c.cause, c.likely)
		}
		if p.header = 1; p.cut(t, c.input).doubt != nil {
			t.Errorf("%q: a header that was asked for is doubted", c.input)
		}
	}
}

func TestCSVSpectrum(t *testing.T) {
	data := os.Getenv("GF_TEST_DATA")
	if data == "" {
		t.Skip("GF_TEST_DATA does not name a directory that holds csv-spectrum")
	}
	dir := filepath.Join(data, "csv-spectrum")
	files, _ := filepath.Glob(filepath.Join(dir, "csvs", "*.csv"))
	if len(files) == 0 {
		t.Fatalf("%s has no csvs", dir)
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".csv")
		t.Run(name, func(t *testing.T) {
			input := readFile(t, file)
			var want []map[string]string
			// encoding/csv turns CRLF into LF inside quotes too.
			expected := strings.ReplaceAll(readFile(t, filepath.Join(dir, "json", name+".json")), `\r\n`, `\n`)
			if err := json.Unmarshal([]byte(expected), &want); err != nil {
				t.Fatal(err)
			}
			for size := range int64(len(input)) {
				p := plan{format: FormatOf(file), header: DefaultHeader, size: size, read: int(size % 3)}
				c := p.cut(t, input)
				verify(t, p, input, c)
				if got := objects(c); c.doubt != nil || !reflect.DeepEqual(got, want) {
					t.Fatalf("size %d: got %q and %v, want %q", size, got, c.doubt, want)
				}
			}
		})
	}
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func objects(c cuts) (all []map[string]string) {
	for _, fragment := range c.fragments {
		rows, _ := parseCSV(c.format, c.header+fragment)
		for _, fields := range rows[1:] {
			object := map[string]string{}
			for i, field := range fields {
				object[rows[0][i]] = field
			}
			all = append(all, object)
		}
	}
	return all
}
