package client_test

import (
	"context"
	"fmt"
	"io/fs"
	"log"
	"os"
	"strings"

	"gridfield/client"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// connect returns a client, and stores a table of two fragments for it.
func connect(ctx context.Context) *client.Client {
	c, err := client.New()
	check(err)
	_, err = c.Put(ctx, "/data/cities.csv", strings.NewReader("city,country\nLima,PE\nOslo,NO\nPune,IN\n"), client.PutOptions{FragmentSize: 16})
	check(err)
	return c
}

func ExampleClient_FS() {
	ctx := context.Background()
	c := connect(ctx)
	defer c.Close()

	tables, err := fs.Glob(c.FS(ctx, "/data"), "*.csv")
	check(err)
	fmt.Println(tables)
	// Output: [cities.csv]
}

func ExampleFile_ReadAt() {
	ctx := context.Background()
	c := connect(ctx)
	defer c.Close()

	file, err := c.Open(ctx, "/data/cities.csv")
	check(err)
	defer file.Close()
	row := make([]byte, 7)
	_, err = file.ReadAt(row, 21)
	check(err)
	fmt.Printf("%s\n", row)
	// Output: Oslo,NO
}

func ExampleClient_Create() {
	ctx := context.Background()
	c := connect(ctx)
	defer c.Close()

	w := c.Create(ctx, "squares.txt", client.PutOptions{})
	defer w.Abort()
	for i := range 5 {
		fmt.Fprintln(w, i*i)
	}
	check(w.Close())
	entry, err := c.Stat(ctx, "squares.txt")
	check(err)
	fmt.Println(entry.Size, entry.Format)
	// Output: 11 lines
}

func ExampleFile_Locations() {
	ctx := context.Background()
	c := connect(ctx)
	defer c.Close()

	file, err := c.Open(ctx, "/data/cities.csv")
	check(err)
	defer file.Close()
	for fragment, err := range file.Locations(ctx) {
		check(err)
		fmt.Printf("offset %d: %d records on %d nodes\n", fragment.Offset, fragment.Records, len(fragment.Nodes))
	}
	// Output:
	// offset 0: 2 records on 2 nodes
	// offset 29: 1 records on 2 nodes
}

func ExampleClient_Run() {
	ctx := context.Background()
	c := connect(ctx)
	defer c.Close()

	// Each task sees the header, which is printed once.
	job, err := c.Run(ctx, client.Job{
		Args: []string{"cut", "-d,", "-f1", "gf:/data/cities.csv"}, Env: os.Environ(), OutHeader: new(1), Stdout: os.Stdout,
	})
	check(err)
	fmt.Println(job.TaskCount, "tasks, exit code", *job.ExitCode)
	// Output:
	// city
	// Lima
	// Oslo
	// Pune
	// 2 tasks, exit code 0
}
