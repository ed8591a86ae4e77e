// Makes work.go take each step in C, which also links it dynamically.
package main

// __attribute__((noinline)) int step_in_c(int n) { return n + 1; }
import "C"

func init() {
	step = func(n int) int { return int(C.step_in_c(C.int(n))) }
}
