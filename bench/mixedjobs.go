package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"gridfield/client"
)

// exercise is a script and what it should print.
type exercise struct{ script, want string }

func (m *mixedLoad) try(e exercise) error {
	out, err := m.output("sh", "-ec", e.script)
	return errors.Join(err, expect(e.script, out, e.want))
}

// runJob includes jobs that fail, and clients that go away, since those take other paths to free what they held.
func (m *mixedLoad) runJob(_ context.Context, random *rand.Rand) error {
	return m.try(oneOf(random,
		exercise{"gfrun cat gf:/input.log", m.input},
		exercise{"gfrun -o /copy.log cat gf:/input.log; gf cat /copy.log", m.input},
		exercise{"gfrun -N 4 printenv GF_RANK | sort", "0\n1\n2\n3\n"},
		exercise{"gf cp /input.log /whole.log; gfrun -N 1 cat gf:/whole.log", m.input},
		exercise{"echo in | gfrun --mem 64M --time 1h cat", "in\n"},
		exercise{"gfrun -o /never --array 0-1 sh -c 'echo kept; exit $GF_RANK' || echo $?", "1\n"},
		exercise{"gfrun yes | head -n 1", "y\n"},
		exercise{"gfrun sh -c 'echo $0; exec sleep 600' started >started & until [ -s started ]; do sleep 0.02; done; kill -KILL $!; cat started; rm started", "started\n"},
	))
}

func (m *mixedLoad) queueJob(_ context.Context, random *rand.Rand) error {
	job := oneOf(random, exercise{"--array 1-4 printenv GF_RANK", "1\n2\n3\n4\n"}, exercise{"-I 0 head -c 100 gf:/input.log", m.input[:100]})
	said, err := m.output("sh", "-c", "gf submit "+job.script)
	if err != nil {
		return err
	}
	id, err := strconv.ParseUint(strings.TrimSpace(said), 10, 64)
	if err != nil {
		return err
	}
	defer m.lastJob.Store(id)
	return m.try(exercise{fmt.Sprintf(oneOf(random, "gf wait %d; gf logs %[1]d", "gf logs -f %d; gf wait %[1]d"), id), job.want})
}

const mixedRules = `
sorted: parts
	LC_ALL=C sort parts >sorted
parts: $(each in.log)
	cp in.log parts
`

func (m *mixedLoad) runFlow(ctx context.Context, random *rand.Rand) error {
	text := randomLines(random, 16<<10)
	if _, err := m.library.Put(ctx, "/flow/in.log", strings.NewReader(text), client.PutOptions{Fragments: inputFragments}); err != nil {
		return err
	}
	var job struct{ ID uint64 }
	if err := m.decode(&job, "gf", "flow", "run", "--json", "--dir", "/flow", "mixed.mf"); err != nil {
		return err
	}
	m.lastFlow.Store(job.ID)
	return m.try(exercise{"cat mixed/flow/sorted", sortedLines(text)})
}

// browse fetches one of the console's pages, which must have a phrase.
func (m *mixedLoad) browse(_ context.Context, random *rand.Rand) error {
	type page struct{ path, phrase string }
	pages := []page{
		{"", "n4"}, {"nodes", "n4"}, {"files/", "input.log"}, {"jobs", "Submit"}, {"reports", "Reports"}, {"download/input.log", m.input},
		{"files/input.log?part=preview", m.input[:100]}, {"files/input.log?part=fragments", "n1"},
	}
	if id := m.lastJob.Load(); id != 0 {
		job := fmt.Sprint("jobs/", id)
		pages = append(pages, page{job, "done"}, page{job + "?part=timeline", "<svg"}, page{job + "/follow", `\n`})
	}
	if id := m.lastFlow.Load(); id != 0 {
		pages = append(pages, page{fmt.Sprintf("jobs/%d?part=graph", id), "sorted"})
	}
	wanted := oneOf(random, pages...)
	body, err := fetch(m.console + wanted.path)
	if err == nil && !strings.Contains(body, wanted.phrase) {
		return fmt.Errorf("the page /%s lacks %.60q", wanted.path, wanted.phrase)
	}
	return err
}

func fetch(url string) (string, error) {
	response, err := (&http.Client{Timeout: time.Minute}).Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", url, response.Status)
	}
	return string(body), err
}
