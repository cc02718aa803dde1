package shapes

import (
	"math"
	"slices"
)

// Science lists shapes that are loosely modelled on scientific workflows. Their times and sizes are made up.
var Science = []Shape{Mosaic, {"epigenomics", epigenomics}, {"cycles", cycles}, {"soykb", soykb}, {"bwa", bwa}, {"nextflow", nextflow}}

// Mosaic is like Montage on a grid of images, each of which overlaps its neighbours.
var Mosaic = Shape{"mosaic", func(b *builder, tasks int) {
	side := int(math.Sqrt(float64(tasks) / 5))
	images := each(side*side, func(int) int32 { return b.task(16, 8*mB) })
	var fits []int32
	for i, image := range images {
		for _, step := range [][2]int{{0, 1}, {1, 0}, {1, 1}} {
			if row, column := i/side+step[0], i%side+step[1]; row < side && column < side {
				fits = append(fits, b.task(b.skewed(0.3), kB, image, images[row*side+column]))
			}
		}
	}
	model := b.task(2, kB, b.task(1, kB, fits...))
	corrected := each(len(images), func(i int) int32 { return b.task(1, 8*mB, images[i], model) })
	b.task(1, mB, b.task(3, 50*mB, append(corrected, b.task(0.2, kB, corrected...))...))
}}

func epigenomics(b *builder, tasks int) {
	lanes := each(3, func(lane int) int32 {
		parts := b.scatter(5, 10*mB, tasks*(lane+1)/24)
		return b.task(10, 30*mB, each(len(parts), func(i int) int32 {
			return b.task(60, mB, b.task(0.6, 2*mB, b.task(0.4, 8*mB, b.task(1, 10*mB, parts[i]))))
		})...)
	})
	b.task(50, 5*mB, b.task(10, 90*mB, b.task(20, 90*mB, lanes...)))
}

func cycles(b *builder, tasks int) {
	b.task(100, mB, each(tasks/66, func(int) int32 {
		var plain, fertilized []int32
		for range 16 {
			baseline := b.task(8, 2*mB)
			plain, fertilized = append(plain, b.task(10, 5*mB, baseline)), append(fertilized, b.task(0.5, 50*kB, b.task(10, 5*mB, baseline)))
		}
		return b.task(1, 50*kB, append(fertilized, b.task(3, 50*kB, plain...))...)
	})...)
}

func soykb(b *builder, tasks int) {
	const regions = 10
	samples := each(tasks/(regions+6), func(int) int32 {
		sorted := b.task(4, 20*mB, b.task(5, 20*mB, b.task(4, 20*mB, b.task(b.skewed(10), 60*mB))))
		return b.task(8, 20*mB, sorted, b.task(200, 100*kB, sorted))
	})
	calls := make([][]int32, regions)
	genotypes := each(regions, func(region int) int32 {
		calls[region] = each(len(samples), func(i int) int32 { return b.task(70, 300*kB, samples[i]) })
		return b.task(100, mB, calls[region]...)
	})
	b.task(1500, 10*mB, slices.Concat(calls...)...)
	combined := b.task(10, 5*mB, genotypes...)
	each(2, func(int) int32 { return b.task(10, mB, b.task(40, mB, combined)) })
}

func bwa(b *builder, tasks int) {
	index, parts := b.task(80, 200*mB), b.scatter(1, 100*kB, tasks-4)
	aligned := each(len(parts), func(i int) int32 { return b.task(b.skewed(4), 100*kB, index, parts[i]) })
	b.task(10, 50*mB, aligned...)
	b.task(0.1, kB, aligned...)
}

// nextflow puts samples of unequal size through one tangle of processes, many of which take no time.
func nextflow(b *builder, tasks int) {
	type process struct {
		seconds, bytes float64
		reads          [2]int
	}
	processes := make([]process, 20)
	for i := range processes {
		processes[i] = process{b.skewed(20) * float64(b.random.IntN(3)), b.skewed(b.skewed(10 * mB)), [2]int{max(0, i-b.random.IntN(3)), b.random.IntN(i + 1)}}
	}
	genome := b.task(60, 300*mB, b.task(1, 50*mB))
	b.task(30, mB, each(tasks/(len(processes)+1), func(int) int32 {
		files, scale := []int32{genome}, b.around(1)
		for _, p := range processes {
			files = append(files, b.task(p.seconds*scale, p.bytes*scale, files[p.reads[0]], files[p.reads[1]]))
		}
		return b.task(1, 10*kB, files[len(files)-4:]...)
	})...)
}
