// Grows and moves goroutine stacks, collects garbage and recovers from faults.
package main

import (
	"fmt"
	"runtime"
)

var step = func(n int) int { return n + 1 }

func descend(depth int) int {
	if depth == 0 {
		runtime.GC()
		return 0
	}
	return step(descend(depth - 1))
}

func load(pointer *int) (value int) {
	defer func() {
		if recover() != nil {
			value = -1
		}
	}()
	return *pointer
}

func main() {
	results := make(chan int)
	for i := 0; i < 8; i++ {
		go func() { results <- descend(5000) + load(nil) }()
	}
	sum := 0
	for i := 0; i < 8; i++ {
		sum += <-results
	}
	fmt.Println("done", sum)
}
