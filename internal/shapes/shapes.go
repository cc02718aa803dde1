// Package shapes generates workflows for tests and benchmarks of the planners. The same arguments give the same workflow.
package shapes

import (
	"math"
	"math/rand/v2"

	"gridfield/launch/workflow/plan"
)

// Shape is a family of workflows.
type Shape struct {
	Name  string
	build func(b *builder, tasks int)
}

// Make returns a workflow of about that many tasks.
func (s Shape) Make(tasks int, seed uint64) *plan.Workflow {
	b := &builder{random: rand.New(rand.NewPCG(seed, 0))}
	s.build(b, tasks)
	return &b.Workflow
}

const kB, mB = 1e3, 1e6

type builder struct {
	plan.Workflow
	random *rand.Rand
}

// around returns a number from half of mean to one and a half times it.
func (b *builder) around(mean float64) float64 { return mean * (0.5 + b.random.Float64()) }

// skewed returns a number that is now and then many times median.
func (b *builder) skewed(median float64) float64 { return median * math.Exp(b.random.NormFloat64()) }

// task adds a task, and returns the one file that it writes.
func (b *builder) task(seconds, bytes float64, inputs ...int32) int32 {
	return b.scatter(seconds, bytes, 1, inputs...)[0]
}

// scatter adds a task that writes several files.
func (b *builder) scatter(seconds, bytes float64, files int, inputs ...int32) []int32 {
	outputs := each(files, func(int) int32 {
		b.Sizes = append(b.Sizes, int64(b.around(bytes)))
		return int32(len(b.Sizes) - 1)
	})
	b.Tasks = append(b.Tasks, plan.Task{Seconds: b.around(seconds), Inputs: inputs, Outputs: outputs})
	return outputs
}

func each(count int, file func(i int) int32) []int32 {
	files := make([]int32, max(1, count))
	for i := range files {
		files[i] = file(i)
	}
	return files
}

// Plain shapes.
var (
	// Bag has no dependencies.
	Bag = Shape{"bag", func(b *builder, tasks int) {
		each(tasks, func(int) int32 { return b.task(100, mB) })
	}}
	// ForkJoin is four groups of independent tasks, with one task between each and the next.
	ForkJoin = Shape{"fork-join", func(b *builder, tasks int) {
		var results []int32
		for range 4 {
			fork := b.task(10, mB, results...)
			results = each(tasks/4-1, func(int) int32 { return b.task(100, mB, fork) })
		}
	}}
	// Merge has one task that reads what all the others write.
	Merge = Shape{"merge", func(b *builder, tasks int) {
		b.task(100, mB, each(tasks-1, func(int) int32 { return b.task(100, mB) })...)
	}}
	// Chain has no two tasks that can run together.
	Chain = Shape{"chain", func(b *builder, tasks int) { b.chains(1, tasks) }}
	// Pipelines is independent chains of five tasks.
	Pipelines = Shape{"pipelines", func(b *builder, tasks int) { b.chains(tasks/5, 5) }}
	// Layers is ten layers, in which a task reads from three of the layer before.
	Layers = Shape{"layers", func(b *builder, tasks int) { b.layers(10, tasks/10, 3) }}
	// Dense is narrow layers, in which a task reads from most of the layer before.
	Dense = Shape{"dense layers", func(b *builder, tasks int) { b.layers(tasks/25, 25, 25) }}
	// Tangle has no layers: a task reads from up to three of any that come before it.
	Tangle = Shape{"tangle", func(b *builder, tasks int) {
		b.task(30, 50*mB)
		for i := 1; i < tasks; i++ {
			b.task(b.skewed(30), b.skewed(50*mB), each(b.random.IntN(4), func(int) int32 { return int32(b.random.IntN(i)) })...)
		}
	}}
)

func (b *builder) chains(count, length int) {
	for range count {
		file := b.task(30, 100*mB)
		for range length - 1 {
			file = b.task(30, 100*mB, file)
		}
	}
}

func (b *builder) layers(count, width, reads int) {
	layer := each(width, func(int) int32 { return b.task(30, 50*mB) })
	for range count - 1 {
		layer = each(width, func(int) int32 {
			return b.task(30, 50*mB, each(reads, func(int) int32 { return layer[b.random.IntN(len(layer))] })...)
		})
	}
}

// Plain lists the plain shapes.
var Plain = []Shape{Bag, ForkJoin, Merge, Pipelines, Layers, Dense, Tangle, Chain}
